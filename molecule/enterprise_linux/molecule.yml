---
# Rocky Linux 9, with real dnf and rpm.
scenario:
  name: enterprise_linux
