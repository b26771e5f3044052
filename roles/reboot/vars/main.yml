---
_reboot_settings: "{{ lookup('gpufleet.rollout.settings') }}"
