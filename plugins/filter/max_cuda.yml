---
DOCUMENTATION:
  name: max_cuda
  short_description: The newest CUDA that a driver runs natively
  version_added: 1.0.0
  author: gpufleet.rollout maintainers (@gpufleet)
  description:
    - Natively means with every feature. Later minor versions of CUDA may run with fewer features.
      See P(gpufleet.rollout.cuda_support#filter).
  options:
    _input:
      description: A driver version or branch, such as V(580.178.04) or V(R580).
      type: raw
      required: true
    gpu:
      description: A model name or PCI ID, so that the limits of that GPU count too.
      type: str
    overlay:
      description: Your additions and corrections to the compatibility matrix, in the shape of its data files.
      type: dict

EXAMPLES: |
  - name: Choose an image tag
    ansible.builtin.assert:
      that:
        - "'595.91.07' | gpufleet.rollout.max_cuda == '13.2'"
        - "'R580' | gpufleet.rollout.max_cuda(gpu='V100') == '12.9'"

RETURN:
  _value:
    description: A CUDA minor version, V(none), or V(unknown) for a branch or GPU that is not in the matrix.
    type: str
