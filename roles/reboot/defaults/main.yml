---
reboot_into: {}
