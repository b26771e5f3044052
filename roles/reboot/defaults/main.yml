---
reboot_into: {}
reboot_waived: []
reboot_for: []
reboot_operator_driver: false
