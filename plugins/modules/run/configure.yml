---
DOCUMENTATION:
  module: configure
  short_description: Internal. Read and check the fleet's settings
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
