---
DOCUMENTATION:
  module: close_cluster_steps
  short_description: Internal. Record that the cluster steps are done
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    stage:
      description: V(before) or V(after) the nodes.
      type: str
