---
# The Operator's driver to R595: a canary that fails goes back, then the change works, and rollback undoes it.
scenario:
  name: operator_driver
  test_sequence: [prepare, converge, idempotence, side_effect, verify]
