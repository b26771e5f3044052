---
- name: Upgrade
  ansible.builtin.import_playbook: gpufleet.rollout.upgrade
  vars:
    rollout_operator: "26.7"
    rollout_operator_options:
      chart: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}/charts"
