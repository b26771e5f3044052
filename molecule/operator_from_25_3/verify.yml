---
- name: Verify
  ansible.builtin.import_playbook: ../operator_expect.yml
  vars:
    expected:
      operator: 26.7.3
      driver: "^580\\.178\\.04"
      containerd: " v?2\\."
      cordons: [1, 1]
