---
DOCUMENTATION:
  name: cuda_support
  short_description: Say how a driver runs a CUDA version
  version_added: 1.0.0
  author: gpufleet.rollout maintainers (@gpufleet)
  description:
    - A branch alone, such as V(R580), stands for its newest version.
  positional: cuda
  options:
    _input:
      description: A driver version or branch, such as V(580.178.04) or V(R580).
      type: raw
      required: true
    cuda:
      description: A CUDA version, such as V(13.2).
      type: raw
      required: true
    gpu:
      description: A model name or PCI ID, so that the limits of that GPU count too.
      type: str
    overlay:
      description: Your additions and corrections to the compatibility matrix, in the shape of its data files.
      type: dict

EXAMPLES: |
  - name: R580 runs CUDA 13.2 with fewer features, and not at all on a V100
    ansible.builtin.assert:
      that:
        - "'580.178.04' | gpufleet.rollout.cuda_support('13.2') == 'minor'"
        - "'580.178.04' | gpufleet.rollout.cuda_support('13.2', gpu='V100') == 'none'"

RETURN:
  _value:
    description:
      - V(native) means with every feature, and V(minor) without newer PTX or calls that need a newer driver.
      - V(forward) means only with the forward-compatibility package in the image.
      - V(none) means not at all, and V(unknown) that the matrix cannot tell.
    type: str
    choices: [native, minor, forward, none, unknown]
