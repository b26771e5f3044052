---
# Put the tarball from `make dist` beside this file, then: ansible-builder build --tag gpufleet-rollout
version: 3
images:
  base_image:
    name: docker.io/redhat/ubi9:latest
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.19
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - name: collections/gpufleet-rollout-1.0.0.tar.gz
        type: file
additional_build_files:
  - src: gpufleet-rollout-1.0.0.tar.gz
    dest: collections
