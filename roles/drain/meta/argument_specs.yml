---
argument_specs:
  main:
    short_description: Cordon and drain a node
    description:
      - Evicts pods, and respects their PodDisruptionBudgets. Cluster access, time limits and consent follow the C(rollout_*) variables.
      - The module's result is in C(drain_result).
    options:
      drain_node: &node
        description: The Node. Defaults to C(rollout_node_name), then to the inventory name.
        type: str
      drain_boot_id:
        description: The host's boot ID. If given, the role refuses to drain a Node that reports another one.
        type: raw
      drain_holder: &holder
        description: Who is draining, for the Node's annotation and Events.
        type: str
      drain_defer:
        description: If the drain is blocked, uncordon the node and set C(drain_result.deferred) instead of failing.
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
        description: The most seconds that the drain may wait, whatever the other timeouts are.
        type: raw
      drain_rollout: &rollout
        description: The rollout that the cordon is for, as given to the C(journal) role.
        type: str
      drain_under_lease: &lease
        description: Stop as soon as this run does not hold the cluster's Lease.
        type: bool
        default: false
  recheck:
    short_description: Drain a node again if someone has uncordoned it, or its Node has re-registered
    options:
      drain_node: *node
      drain_holder: *holder
      drain_rollout: *rollout
      drain_under_lease: *lease
