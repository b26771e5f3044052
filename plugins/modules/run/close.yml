---
DOCUMENTATION:
  module: close
  short_description: Internal. Read the cluster again, and release the Lease
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
