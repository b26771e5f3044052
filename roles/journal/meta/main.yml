---
galaxy_info:
  author: gpufleet.rollout maintainers
  description: Record a node's state, or roll back to it
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
