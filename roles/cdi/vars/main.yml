---
_cdi_settings: "{{ lookup('gpufleet.rollout.run', 'settings') }}"
