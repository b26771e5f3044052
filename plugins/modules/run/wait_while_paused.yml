---
DOCUMENTATION:
  module: wait_while_paused
  short_description: Internal. Wait out a pause, and heed an abort and the deadline
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
