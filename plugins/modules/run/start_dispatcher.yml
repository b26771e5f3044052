---
DOCUMENTATION:
  module: start_dispatcher
  short_description: Internal. Start the process that schedules the nodes
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
