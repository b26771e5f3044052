---
galaxy_info:
  author: gpufleet.rollout maintainers
  description: Install or upgrade the GPU Operator, and set how pods get GPUs
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
