---
DOCUMENTATION:
  name: driver_branch
  short_description: The branch of a driver version
  version_added: 1.0.0
  author: gpufleet.rollout maintainers (@gpufleet)
  description:
    - Reads versions as nvidia-smi, apt and rpm print them.
  options:
    _input:
      description: A driver version or branch, such as V(580.178.04) or V(R580).
      type: raw
      required: true
    overlay:
      description: Your additions and corrections to the compatibility matrix, in the shape of its data files.
      type: dict

EXAMPLES: |
  - name: Read the branch from a package version
    ansible.builtin.assert:
      that: "'3:580.178.04-1.el9' | gpufleet.rollout.driver_branch == '580'"

RETURN:
  _value:
    description: The branch, such as V(580).
    type: str
