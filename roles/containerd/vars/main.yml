---
_containerd_settings: "{{ lookup('gpufleet.rollout.settings') }}"
