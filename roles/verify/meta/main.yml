---
galaxy_info:
  author: gpufleet.rollout maintainers
  description: Verify that the GPUs work
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
