---
DOCUMENTATION:
  module: observe_node
  short_description: Internal. Read a node and its settings
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
