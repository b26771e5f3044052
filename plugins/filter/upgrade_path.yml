---
DOCUMENTATION:
  name: upgrade_path
  short_description: Compute the upgrade steps from one stack to another
  version_added: 1.0.0
  author: gpufleet.rollout maintainers (@gpufleet)
  description:
    - Finds the shortest sequence of supported upgrade steps in which no step introduces a new error.
    - If there is no such sequence, the filter fails and names the errors that prevent one.
    - A waiver for C(containerd-unsupported-hop), or for that id of another component, permits one direct step.
  positional: target
  options:
    _input:
      description:
        - The stack, which is a dictionary of versions and settings. Keys that are left out are not checked.
        - Versions go under C(kubernetes), C(driver), C(cuda), C(containerd), C(crio), C(docker), C(podman), C(toolkit),
          C(gpu_operator), C(device_plugin), C(cert_manager), C(cilium), C(calico), C(helm) and C(ingress_nginx).
        - C(gpu) is a model name or PCI ID, C(mode) is V(device_plugin) or V(dra), and C(mig) is V(none), V(single) or
          V(mixed). C(cdi), C(gds), C(cdmm), C(cuda_ptx) and C(cuda_forward_compat) are true or false.
      type: dict
      required: true
    target:
      description: The versions to reach. Keys that it leaves out stay as they are.
      type: dict
      required: true
    as_of:
      description: The day for end-of-life dates and waivers, such as V(2027-03-31). The default is today.
      type: str
    waivers:
      description:
        - Findings to accept, each as a dictionary with C(id), C(reason) and, if it should expire, the last day C(until).
      type: list
      elements: dict
    overlay:
      description: Your additions and corrections to the compatibility matrix, in the shape of its data files.
      type: dict

EXAMPLES: |
  - name: The Operator moves once before containerd and once after it
    ansible.builtin.assert:
      that: steps | map(attribute='to') == ['26.3.3', '2.3', '26.7.0']
    vars:
      stack: {kubernetes: 1.35.2, containerd: 1.7.28, gpu_operator: 25.10.1}
      steps: "{{ stack | gpufleet.rollout.upgrade_path({'containerd': '2.3', 'gpu_operator': '26.7.0'}) }}"

RETURN:
  _value:
    description: The steps, in order. Empty where the stack is at the target.
    type: list
    elements: dict
    contains:
      component:
        description: The stack key that changes.
        type: str
      from:
        description: Its version before the step, or null for a first install.
        type: str
      to:
        description: Its version after the step.
        type: str
      reason:
        description: Why the step is there, and the breaking changes to check before it.
        type: str
