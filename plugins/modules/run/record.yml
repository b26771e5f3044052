---
DOCUMENTATION:
  module: record
  short_description: Internal. Note what became of a node, and free its slot
  description: A step of this collection's playbooks. It may change in any release.
  author: gpufleet.rollout maintainers (@gpufleet)
  options:
    status:
      description: What became of it.
      type: str
    note:
      description: What else there is to say.
      type: str
    seconds:
      description: Its time cordoned, and the parts of that.
      type: dict
