---
argument_specs:
  main:
    short_description: Record a node's state, or roll back to it
    description:
      - See M(gpufleet.rollout.node_journal). The result is in C(journal_result).
    options:
      journal_state:
        description: The stage that the node has reached.
        type: str
        required: true
        choices: [planned, staged, changing, done, restoring, restored]
      journal_target:
        description: The versions that the node is going to, by component.
        type: dict
        default: {}
      journal_failure:
        description: Why the node is being rolled back.
        type: str
        default: ""
      journal_rollout:
        description: When the rollout began, in UTC. The nodes of one rollout are rolled back together.
        type: str
        default: ""
      journal_only_target:
        description: Save no rollback packages if C(journal_target) is empty.
        type: bool
        default: false
      journal_maintenance:
        description: The name of the maintenance that the change includes.
        type: str
        default: ""
