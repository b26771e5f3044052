---
DOCUMENTATION:
  module: open_cluster_steps
  short_description: Internal. Check that the cluster steps may begin, and return them
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    stage:
      description: V(before) or V(after) the nodes.
      type: str
