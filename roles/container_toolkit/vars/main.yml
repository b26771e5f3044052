---
_container_toolkit_settings: "{{ lookup('gpufleet.rollout.settings') }}"
