---
DOCUMENTATION:
  module: enter_phase
  short_description: Internal. Record a node's phase
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    phase:
      description: The phase that begins.
      type: str
    changes:
      description: Whether the node may be changed from here on.
      type: bool
