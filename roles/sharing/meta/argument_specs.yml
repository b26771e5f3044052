---
argument_specs:
  main:
    short_description: Change the MIG layout of a drained node
    description:
      - Run it between the C(drain) and C(release) roles.
      - If the MIG mode change requires it, it reboots the host through the C(reboot) role, which refuses a reboot
        after which the driver would not load.
      - It sets C(sharing_allocatable) and C(sharing_boot_id) for the C(release) role.
      - On failure it restores the earlier layout, and sets C(sharing_restored) if that worked.
    options:
      sharing_step:
        description:
          - The node's C(mig) step of a plan. Only its C(args) are used.
          - C(nodes) and C(restore) there are lists with the new and the earlier entry for M(gpufleet.rollout.gpu_sharing).
          - C(refresh_cdi) says whether the host's own toolkit keeps the CDI spec.
        type: dict
        required: true
      sharing_node:
        description: The Node. Defaults to C(rollout_node_name), then to the inventory name.
        type: str
      sharing_rollout:
        description: The rollout that the cordon is for, as given to the C(drain) role.
        type: str
      sharing_waived:
        description: With V(boot), reboots although the boot check fails.
        type: list
        elements: str
        default: []
      sharing_under_lease:
        description: Stop as soon as this run does not hold the cluster's Lease.
        type: bool
        default: false
