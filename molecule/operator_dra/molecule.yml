---
# From the device plugin to DRA, and in the side effect back again.
scenario:
  name: operator_dra
  test_sequence: [prepare, converge, idempotence, verify, side_effect]
