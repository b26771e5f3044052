---
_verify_settings: "{{ lookup('gpufleet.rollout.run', 'settings') }}"
