---
argument_specs:
  main:
    short_description: Cordon and drain a node
    description:
      - Evicts within the disruption budgets. Cluster access, time limits and consent follow the C(rollout_*) variables.
      - The module's result is in C(drain_result).
    options:
      drain_node: &node
        description: The Node. Defaults to C(rollout_node_name), then to the inventory name.
        type: str
      drain_boot_id:
        description: The host's boot ID. Give it, and a Node that is another machine is refused.
        type: raw
      drain_holder: &holder
        description: Who is draining, for the Node's annotation and Events.
        type: str
      drain_defer:
        description: Release the node and set C(drain_result.deferred) where the drain is blocked, instead of failing.
        type: bool
        default: false
      drain_pause_operands:
        description: V(false) leaves the GPU Operator's pods running until the C(recheck) tasks.
        type: bool
        default: true
      drain_wait:
        description: C(false) leaves a node with jobs cordoned and sets C(drain_result.waiting), instead of waiting.
        type: bool
        default: true
      drain_time_limit:
        description: Seconds after which every wait of the drain ends.
        type: raw
      drain_rollout: &rollout
        description: The rollout that the cordon is for, as given to the C(journal) role.
        type: str
      drain_under_lease: &lease
        description: Stop as soon as this run does not hold the cluster's Lease.
        type: bool
        default: false
  recheck:
    short_description: Drain a node again if someone has uncordoned it, or its Node has registered anew
    options:
      drain_node: *node
      drain_holder: *holder
      drain_rollout: *rollout
      drain_under_lease: *lease
