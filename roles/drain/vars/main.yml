---
_drain_settings: "{{ lookup('gpufleet.rollout.settings') }}"
