---
_reboot_settings: "{{ lookup('gpufleet.rollout.run', 'settings') }}"
