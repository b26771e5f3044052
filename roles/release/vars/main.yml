---
_release_settings: "{{ lookup('gpufleet.rollout.settings') }}"
