---
argument_specs:
  main:
    short_description: Cordon and drain a node
    description:
      - Evicts within the disruption budgets. Cluster access, time limits and consent follow the C(rollout_*) variables.
      - The module's result is in C(drain_result).
    options:
      drain_node:
        description: The Node. Defaults to C(rollout_node_name), then to the inventory name.
        type: str
      drain_boot_id:
        description: The host's boot ID. Give it, and a Node that is another machine is refused.
        type: raw
      drain_holder:
        description: Who is draining, for the Node's annotation and Events.
        type: str
      drain_defer:
        description: Release the node and set C(drain_result.deferred) where the drain is blocked, instead of failing.
        type: bool
        default: false
