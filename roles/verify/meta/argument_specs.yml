---
argument_specs:
  main:
    short_description: Verify that the GPUs work
    description:
      - Checks the driver, the GPUs' health, CUDA and CRI, and starts a container through CDI.
      - The result is in C(verify_result).
    options:
      verify_expected:
        description: What the node must have.
        type: dict
        default: {}
        options:
          driver: {description: Branch or version., type: raw}
          driver_flavor: {description: V(open) or V(proprietary)., type: raw}
          kernel: {description: The kernel release that has to be running., type: raw}
          containerd: {description: Minor version or exact version., type: raw}
          toolkit: {description: Minor version or exact version., type: raw}
          gpus: {description: "A count, or the GPUs as M(gpufleet.rollout.node_info) saw them.", type: raw}
          extra_modules: {description: Kernel modules that must be loaded., type: list, elements: str}
          cdi: {description: Whether to start a container through CDI., type: bool}
      verify_waived:
        description: The names of checks whose failure is accepted.
        type: list
        elements: str
        default: []
      verify_baseline:
        description: Whether to compare PCIe, NVLink and RDMA links with the baseline of M(gpufleet.rollout.node_precheck).
        type: bool
        default: false
