---
DOCUMENTATION:
  module: require_rollback
  short_description: Internal. Defer a node whose rollback packages are incomplete
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    gaps:
      description: Why its rollback would be incomplete.
      type: list
      elements: str
