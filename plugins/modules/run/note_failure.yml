---
DOCUMENTATION:
  module: note_failure
  short_description: Internal. Note the failure that is being rescued, and choose the recovery
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    restored:
      description: Whether a failed MIG change was taken back.
      type: bool
