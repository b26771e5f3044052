---
- name: Restore the MIG layout # noqa: ignore-errors
  gpufleet.rollout.mig_layout:
    gpus: "{{ reboot_into.gpus }}"
  ignore_errors: "{{ 'mig' in reboot_waived }}"
  when: reboot_into.gpus | default([]) | selectattr('mig_mode', 'eq', 'enabled') | length > 0
