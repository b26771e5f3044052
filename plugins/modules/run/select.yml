---
DOCUMENTATION:
  module: select
  short_description: Internal. Begin a run, and find its hosts
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    playbook:
      description: The playbook that runs.
      type: str
