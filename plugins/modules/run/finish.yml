---
DOCUMENTATION:
  module: finish
  short_description: Internal. Write the reports, and set the run's statistic
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
