---
DOCUMENTATION:
  module: record
  short_description: Internal. Record a node's outcome, and free its slot
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    status:
      description: The node's status in the report.
      type: str
    note:
      description: Text to add to the node's note in the report.
      type: str
    seconds:
      description: How long the node was cordoned, in total and by phase.
      type: dict
