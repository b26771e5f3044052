---
DOCUMENTATION:
  module: require_runtime_down
  short_description: Internal. Fail unless the cluster is down together with the node's runtime
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
