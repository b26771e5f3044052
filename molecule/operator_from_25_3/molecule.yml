---
# The chart's defaults on 25.3 with containerd 1.7, to 26.7 with one drain for each node.
scenario:
  name: operator_from_25_3
  test_sequence: [prepare, converge, idempotence, verify]
