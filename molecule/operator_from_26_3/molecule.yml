---
# The chart's defaults on 26.3 with containerd 1.7, to 26.7. A first canary fails, and takes the chart back.
scenario:
  name: operator_from_26_3
  test_sequence: [prepare, converge, idempotence, verify]
