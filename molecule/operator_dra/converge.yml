---
- name: Move to DRA
  ansible.builtin.import_playbook: gpufleet.rollout.stack
  vars:
    rollout_mode: dra
    rollout_operator_options:
      chart: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}/charts"
      experimental_dra: true
