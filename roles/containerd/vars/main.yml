---
_containerd_settings: "{{ lookup('gpufleet.rollout.run', 'settings') }}"
