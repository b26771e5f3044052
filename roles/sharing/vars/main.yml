---
_sharing_settings: "{{ lookup('gpufleet.rollout.run', 'settings') }}"
