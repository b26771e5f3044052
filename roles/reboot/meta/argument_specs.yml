---
argument_specs:
  main:
    short_description: Reboot if a reboot is required and safe
    description:
      - It fails without rebooting unless the kernel that boots next has a module that will load.
      - It waits C(rollout_reboot_timeout) for the host.
    options:
      reboot_into:
        description:
          - What must come up, all optional. C(driver), C(driver_flavor) and C(kernel) are checked before the reboot.
          - C(gpus), as M(gpufleet.rollout.node_info) saw them, has the MIG layout to put back afterwards.
        type: dict
        default: {}
      reboot_waived:
        description: With V(boot), reboots although the boot check fails. With V(mig), goes on without the MIG layout.
        type: list
        elements: str
        default: []
      reboot_for:
        description: Also reboot for a pending V(kernel), the operating system's V(requests), or a pending V(mig) mode.
        type: list
        elements: str
        default: []
      reboot_operator_driver:
        description: The GPU Operator provides the driver, so the host needs no module.
        type: bool
        default: false
