---
namespace: gpufleet
name: rollout
version: 2.0.0
readme: README.md
description: Safe, rolling upgrades of NVIDIA GPU Kubernetes nodes
authors:
  - gpufleet.rollout maintainers
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, kubernetes, nvidia, gpu, containerd]
dependencies: {}
repository: ""
build_ignore:
  - ".*"
  - Makefile
  - dist
  - molecule
  - pyproject.toml
  - rehearsal-results
  - requirements-dev.txt
  - rollout-report
  - tests
  - tools
  - "*/__pycache__"
