---
- name: Verify
  ansible.builtin.import_playbook: ../operator_expect.yml
  vars:
    expected:
      operator: 26.3.3
      driver: "^580\\.126\\.20"
      containerd: " 1\\.7\\."
      cordons: [2, 3]
