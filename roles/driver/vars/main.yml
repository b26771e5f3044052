---
_driver_settings: "{{ lookup('gpufleet.rollout.run', 'settings') }}"
