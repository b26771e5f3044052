---
- name: Set the sharing and the mode
  ansible.builtin.import_playbook: gpufleet.rollout.stack
  vars:
    rollout_operator: "26.7"
    rollout_mode: dra
    rollout_sharing: {mode: time_slicing, replicas: 3}
    rollout_operator_options: {experimental_dra: true}
