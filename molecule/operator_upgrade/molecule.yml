---
# GPU Operator 26.3 to 26.7: refused on containerd 1.7, then done by one upgrade, containerd first.
scenario:
  name: operator_upgrade
  test_sequence: [prepare, converge, idempotence, verify]
