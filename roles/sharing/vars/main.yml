---
_sharing_settings: "{{ lookup('gpufleet.rollout.settings') }}"
