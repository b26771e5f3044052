---
rollout_wait_for:
  selector: workload=training
  timeout: 6h
rollout_before_release: ../hooks/burn-in.yml  # from the inventory's folder
