---
DOCUMENTATION:
  module: precheck
  short_description: Internal. Run the checks on a serving node
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
