---
DOCUMENTATION:
  module: stop
  short_description: Internal. Stop the run, for the failure that is being rescued
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
