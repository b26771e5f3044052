---
- name: Share the GPUs
  ansible.builtin.import_playbook: gpufleet.rollout.stack
