---
DOCUMENTATION:
  module: observe_cluster
  short_description: Internal. Read the cluster, and complete the snapshot
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
