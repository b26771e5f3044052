---
DOCUMENTATION:
  name: compatible
  short_description: Whether a stack has no error and nothing unknown
  version_added: 1.0.0
  author: gpufleet.rollout maintainers (@gpufleet)
  description:
    - True if P(gpufleet.rollout.compat_check#filter) finds no error and nothing that it could not check.
    - Waived findings do not count.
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
  - name: Stop unless the versions work together
    ansible.builtin.assert:
      that: stack is gpufleet.rollout.compatible(as_of='2027-01-15')
      fail_msg: "{{ stack | gpufleet.rollout.compat_check(as_of='2027-01-15') | map(attribute='message') }}"
    vars:
      stack: {kubernetes: "1.36", containerd: "2.3", driver: R580, toolkit: 1.20.0, gpu_operator: 26.7.0}

RETURN:
  _value:
    description: Whether the stack passes.
    type: bool
