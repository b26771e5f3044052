---
DOCUMENTATION:
  module: decide
  short_description: Internal. Audit, plan, and give each node its order
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
