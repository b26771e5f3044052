---
DOCUMENTATION:
  name: compat_check
  short_description: Find what is wrong with a stack of versions
  version_added: 1.0.0
  author: gpufleet.rollout maintainers (@gpufleet)
  description:
    - Checks a stack (a dictionary of versions) against the compatibility matrix. It needs no nodes and no network.
    - What the matrix does not know, or cannot decide from a minor version such as V(1.34), is a finding too.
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
  - name: Show what is wrong with a stack
    ansible.builtin.debug:
      msg: "{{ stack | gpufleet.rollout.compat_check | map(attribute='message') }}"
    vars:
      stack: {kubernetes: "1.35", containerd: 1.7.28, driver: R535, gpu_operator: 26.7.0}

  - name: Check a later day, and accept one finding until then
    ansible.builtin.assert:
      that: findings | selectattr('waived', 'defined') | map(attribute='id') == ['driver-end-of-life']
    vars:
      waivers: [{id: driver-end-of-life, reason: These nodes retire in May, until: 2027-05-31}]
      findings: "{{ {'driver': '595.91.07'} | gpufleet.rollout.compat_check(as_of='2027-04-15', waivers=waivers) }}"

RETURN:
  _value:
    description: The findings, worst first, with waived ones last.
    type: list
    elements: dict
    contains:
      id:
        description: The stable name of the finding, which a waiver names.
        type: str
      severity:
        description: V(error), V(warning) or V(info).
        type: str
      component:
        description: The stack key to change in order to fix it.
        type: str
      subject:
        description: Empty here. The playbooks put the node or object in it.
        type: str
      message:
        description: What is wrong.
        type: str
      fix:
        description: What to do.
        type: str
      source:
        description: Where the fact comes from.
        type: str
      unknown:
        description: Present and true where something could not be checked.
        type: bool
      waived:
        description: The waiver, present where one applies.
        type: dict
