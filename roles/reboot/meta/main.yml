---
galaxy_info:
  author: gpufleet.rollout maintainers
  description: Reboot if a reboot is required and safe
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
