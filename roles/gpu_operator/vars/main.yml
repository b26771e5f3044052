---
_gpu_operator_settings: "{{ lookup('gpufleet.rollout.settings') }}"
