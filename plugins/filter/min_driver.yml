---
DOCUMENTATION:
  name: min_driver
  short_description: The oldest driver that runs a CUDA version natively
  version_added: 1.0.0
  author: gpufleet.rollout maintainers (@gpufleet)
  description:
    - Natively means with every feature. An older driver may run it with fewer features.
      See P(gpufleet.rollout.cuda_support#filter).
  options:
    _input:
      description: A CUDA version, such as V(13.3). A major version alone, such as V(13), means V(13.0).
      type: raw
      required: true
    overlay:
      description: Your additions and corrections to the compatibility matrix, in the shape of its data files.
      type: dict

EXAMPLES: |
  - name: Find the driver that an image needs
    ansible.builtin.assert:
      that: "'13.3' | gpufleet.rollout.min_driver == '610.43.02'"

RETURN:
  _value:
    description: A driver version, a branch where only that is known, or V(unknown).
    type: str
