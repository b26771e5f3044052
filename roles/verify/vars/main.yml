---
_verify_settings: "{{ lookup('gpufleet.rollout.settings') }}"
