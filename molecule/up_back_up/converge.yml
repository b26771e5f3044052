---
- name: Upgrade
  ansible.builtin.import_playbook: gpufleet.rollout.upgrade
