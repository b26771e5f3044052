---
DOCUMENTATION:
  module: end_drain
  short_description: Internal. Decide what follows a node's drain
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    waiting:
      description: Whether the node has jobs to wait for.
      type: bool
    deferred:
      description: Whether the drain was given up.
      type: bool
    note:
      description: Why the drain was given up.
      type: str
