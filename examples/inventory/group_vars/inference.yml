---
rollout_delete_emptydir_data: true  # only model caches
