---
DOCUMENTATION:
  module: take_lease
  short_description: Internal. Take the cluster's Lease
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
