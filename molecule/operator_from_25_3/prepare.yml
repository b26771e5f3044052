---
- name: Install GPU Operator 25.3.4 with its defaults
  ansible.builtin.import_playbook: ../operator_defaults.yml
  vars:
    installed: 25.3.4
