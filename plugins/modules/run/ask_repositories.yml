---
DOCUMENTATION:
  module: ask_repositories
  short_description: Internal. Ask a node's repositories for their versions
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
