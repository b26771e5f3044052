---
DOCUMENTATION:
  module: require_runtime_down
  short_description: Internal. Fail unless both the API server and the node's containerd are down
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
