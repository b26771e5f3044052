---
- name: Verify that the GPUs work
  gpufleet.rollout.node_verify:
    versions: >-
      {{ verify_expected | dict2items | selectattr('key', 'in', lookup('gpufleet.rollout.components')) | items2dict }}
    flavor: "{{ verify_expected.driver_flavor | default(omit, true) }}"
    kernel: "{{ verify_expected.kernel | default(omit, true) }}"
    gpus: "{{ verify_expected.gpus | default(omit) }}"
    extra_modules: "{{ verify_expected.extra_modules | default(omit) }}"
    cdi: "{{ verify_expected.cdi | default(true) }}"
    baseline: "{{ verify_baseline }}"
    waived: "{{ verify_waived }}"
    timeout: "{{ _verify_settings.verify_timeout }}"
  register: verify_result
