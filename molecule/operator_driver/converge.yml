---
- name: Upgrade
  ansible.builtin.import_playbook: gpufleet.rollout.upgrade
  vars:
    rollout_driver: R595
    rollout_containerd: "1.7"
    rollout_operator_options:
      chart: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}/charts"
