---
DOCUMENTATION:
  module: note_failure
  short_description: Internal. Record the failure that is being rescued, and choose the recovery
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    restored:
      description: Whether a failed MIG change was rolled back.
      type: bool
