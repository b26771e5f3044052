---
DOCUMENTATION:
  module: keep_reports
  short_description: Internal. Keep the reports current, and mark them if the run is killed
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
