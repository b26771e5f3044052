---
_drain_settings: "{{ lookup('gpufleet.rollout.run', 'settings') }}"
