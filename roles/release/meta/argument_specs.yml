---
argument_specs:
  main:
    short_description: Return a node to service
    description:
      - Waits until the Node is Ready with its earlier GPUs, then uncordons it.
      - It removes only a cordon that the C(drain) role has set.
      - The module's result is in C(release_result).
    options:
      release_node: &node
        description: The Node. Defaults to C(rollout_node_name), then to the inventory name.
        type: str
      release_boot_id:
        description: The host's boot ID. If given, a Ready status from before the last reboot does not count.
        type: str
      release_allocatable:
        description: The allocatable resources to wait for. Defaults to those from before the drain.
        type: dict
      release_under_lease:
        description: Uncordon only while this run holds the cluster's Lease.
        type: bool
  withhold:
    short_description: Leave a node cordoned, and annotate it with the failure
    options:
      release_node: *node
      release_allocatable:
        description: The resources that the node had before the drain, in case its Node has lost the C(drain) role's annotation.
        type: dict
      release_failure:
        description: What went wrong.
        type: str
