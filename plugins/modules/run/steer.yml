---
DOCUMENTATION:
  module: steer
  short_description: Internal. Show, pause, resume or abort a rollout
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    state:
      description: As for M(gpufleet.rollout.cluster_control).
      type: str
