---
- name: Verify
  ansible.builtin.import_playbook: ../expect.yml
  vars:
    expected: {driver: "^580\\.", containerd: " v?2\\.", toolkit: "1\\.20\\."}
