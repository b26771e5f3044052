---
# Ubuntu 24.04, with NVIDIA's packages and with Canonical's.
scenario:
  name: ubuntu
