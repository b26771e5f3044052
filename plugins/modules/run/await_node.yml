---
DOCUMENTATION:
  module: await_node
  short_description: Internal. Wait for a node that an earlier run left rebooting
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
