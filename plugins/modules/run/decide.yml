---
DOCUMENTATION:
  module: decide
  short_description: Internal. Audit, plan, and store each node's work order
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
