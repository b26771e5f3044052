---
argument_specs:
  main:
    short_description: Reboot if a reboot is required and safe
    description:
      - It fails without rebooting unless the kernel that boots next has an NVIDIA module that will load.
      - It waits up to C(rollout_reboot_timeout) for the host to come back.
    options:
      reboot_into:
        description:
          - What the node must have after the reboot. All keys are optional. C(driver), C(driver_flavor) and C(kernel) are checked before the reboot.
          - C(gpus), as M(gpufleet.rollout.node_info) returned them, holds the MIG layout to restore afterwards.
        type: dict
        default: {}
      reboot_waived:
        description: With V(boot), reboots although the boot check fails. With V(mig), continues although the MIG layout could not be restored.
        type: list
        elements: str
        default: []
      reboot_for:
        description: Also reboot for a pending V(kernel), the operating system's reboot V(requests), or a pending V(mig) mode.
        type: list
        elements: str
        default: []
      reboot_operator_driver:
        description: The GPU Operator provides the driver, so the host needs no NVIDIA module.
        type: bool
        default: false
