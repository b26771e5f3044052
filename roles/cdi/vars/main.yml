---
_cdi_settings: "{{ lookup('gpufleet.rollout.settings') }}"
