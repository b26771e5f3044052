---
_driver_settings: "{{ lookup('gpufleet.rollout.settings') }}"
