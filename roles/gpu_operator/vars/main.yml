---
_gpu_operator_settings: "{{ lookup('gpufleet.rollout.run', 'settings') }}"
