---
DOCUMENTATION:
  module: refresh_matrix
  short_description: Internal. Write a matrix overlay from upstream's feeds
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
