---
_release_settings: "{{ lookup('gpufleet.rollout.run', 'settings') }}"
