---
# On Deckhouse, sharing and mode become the platform's objects, and no Operator is installed.
scenario:
  name: operator_deckhouse
  test_sequence: [prepare, converge, idempotence, verify]
