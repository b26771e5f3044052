---
rollout_wait_for:
  selector: workload=training
  timeout: 6h
# Your own test before a node is released, as in examples/hooks. The path is from the inventory's folder.
# rollout_before_release: ../hooks/burn-in.yml
