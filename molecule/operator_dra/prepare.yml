---
- name: Install GPU Operator 26.7.0
  ansible.builtin.import_playbook: ../operator.yml
  vars:
    installed: 26.7.0
