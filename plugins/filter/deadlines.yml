---
DOCUMENTATION:
  name: deadlines
  short_description: List the coming end-of-life dates of a stack
  version_added: 1.0.0
  author: gpufleet.rollout maintainers (@gpufleet)
  description:
    - Dates before O(as_of) are left out. P(gpufleet.rollout.compat_check#filter) reports what has already ended.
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
    overlay:
      description: Your additions and corrections to the compatibility matrix, in the shape of its data files.
      type: dict

EXAMPLES: |
  - name: Kubernetes 1.35 ends before R595 does
    ansible.builtin.assert:
      that: due | map(attribute='date') == ['2027-02-28', '2027-03-31']
    vars:
      due: "{{ {'kubernetes': '1.35', 'driver': 'R595'} | gpufleet.rollout.deadlines(as_of='2027-01-01') }}"

RETURN:
  _value:
    description: The dates, soonest first.
    type: list
    elements: dict
    contains:
      date:
        description: The day, such as V(2027-02-28).
        type: str
      component:
        description: The stack key concerned.
        type: str
      event:
        description: What happens on that day.
        type: str
