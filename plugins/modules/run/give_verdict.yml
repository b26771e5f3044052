---
DOCUMENTATION:
  module: give_verdict
  short_description: Internal. Print the verdict, and set the exit code
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
