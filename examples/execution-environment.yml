---
# Put two files beside this one: the tarball from `make dist`, and the `helm` binary for the image's architecture.
# Then: ansible-builder build --tag gpufleet-rollout
version: 3
images:
  base_image:
    name: docker.io/redhat/ubi9:latest
dependencies:
  # The image's own Python 3.9 is too old for any ansible-core that the collection runs on.
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.19.4,<2.23
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - name: collections/gpufleet-rollout-2.0.0.tar.gz
        type: file
additional_build_files:
  - src: gpufleet-rollout-2.0.0.tar.gz
    dest: collections
  - src: helm
    dest: bin
additional_build_steps:
  # Helm changes the GPU Operator. Add your kubeconfig's credential plugin in the same way, if it has one.
  append_final:
    - COPY _build/bin/helm /usr/local/bin/helm
    - RUN chmod 755 /usr/local/bin/helm && helm version
