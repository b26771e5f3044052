---
galaxy_info:
  author: gpufleet.rollout maintainers
  description: Upgrade, configure and pin containerd
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
