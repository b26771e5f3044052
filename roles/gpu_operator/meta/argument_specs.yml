---
argument_specs:
  main:
    short_description: Install or upgrade the GPU Operator, and set how pods get GPUs
    description:
      - Run it on one host. Its tasks are delegated to C(rollout_kube_host), with C(rollout_kubeconfig) and C(rollout_kube_context).
      - Each step is checked against the live cluster before it starts. The results are in C(gpu_operator_result).
    options:
      gpu_operator_options:
        description:
          - Options of M(gpufleet.rollout.gpu_operator) for every step, such as C(chart) and C(values).
          - Defaults to C(rollout_operator_options).
        type: dict
        no_log: true
      gpu_operator_waivers:
        description: Findings that you accept. Defaults to C(rollout_waivers).
        type: list
        elements: dict
      gpu_operator_consents:
        description:
          - The options C(evict_jobs), C(evict_bare_pods) and C(delete_emptydir_data) of the module.
          - They default to the C(rollout_*) variables of those names.
        type: dict
      gpu_operator_under_lease:
        description: Stop as soon as this run does not hold the cluster's Lease.
        type: bool
        default: false
      gpu_operator_steps:
        description:
          - The cluster steps of a plan, each with C(component), C(to) and C(args).
          - Defaults to one step that reaches C(rollout_operator) and C(rollout_mode).
        type: list
        elements: dict
