---
# Up, back and up again, under running pods.
scenario:
  name: up_back_up
  test_sequence: [converge, verify, side_effect, converge, idempotence, verify]
