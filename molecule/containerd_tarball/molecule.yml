---
# From the distribution's containerd to a release tarball.
scenario:
  name: containerd_tarball
