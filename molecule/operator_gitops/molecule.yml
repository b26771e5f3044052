---
# Under Argo CD: one run prepares the nodes and says what to commit, and the run after the sync rolls them.
scenario:
  name: operator_gitops
  test_sequence: [prepare, converge, idempotence, verify]
