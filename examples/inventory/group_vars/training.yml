---
rollout_wait_for:
  selector: workload=training
  timeout: 6h
# Your own test before a node is uncordoned, as in examples/hooks. The path is relative to the inventory's directory.
# rollout_before_release: ../hooks/burn-in.yml
