---
# An NVSwitch system, whose Fabric Manager must move with the driver.
scenario:
  name: nvswitch
