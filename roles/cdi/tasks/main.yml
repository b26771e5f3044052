---
- name: Refresh the CDI spec
  gpufleet.rollout.cdi:
    matrix_overlay: "{{ _cdi_settings.matrix_overlay }}"
  register: cdi_result
