---
galaxy_info:
  author: gpufleet.rollout maintainers
  description: Keep one CDI spec that matches the loaded driver
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
