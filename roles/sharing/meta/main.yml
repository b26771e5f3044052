---
galaxy_info:
  author: gpufleet.rollout maintainers
  description: Change the MIG layout of a drained node
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
