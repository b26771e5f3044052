---
# A run that is killed while a node's driver pod is being replaced, and the run that finishes it.
scenario:
  name: operator_resume
  test_sequence: [prepare, converge, idempotence, verify]
