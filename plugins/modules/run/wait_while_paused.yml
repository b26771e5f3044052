---
DOCUMENTATION:
  module: wait_while_paused
  short_description: Internal. Wait while rollouts are paused, and stop on an abort or at the deadline
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
