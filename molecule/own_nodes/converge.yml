---
- name: Upgrade
  ansible.builtin.import_playbook: gpufleet.rollout.upgrade
  vars:
    rollout_driver: "580.178.04"
    rollout_containerd: "2.1"
    rollout_as_of: "2026-12-25"
