---
- name: Verify
  ansible.builtin.import_playbook: ../expect.yml
  vars:
    expected: {driver: "^580\\.", containerd: " v?2\\.", toolkit: "1\\.20\\."}

- name: Verify the source
  hosts: gpu_nodes
  gather_facts: false
  tasks:
    - name: See which containerd the unit runs
      ansible.builtin.command: systemctl show --property=ExecStart containerd  # noqa: command-instead-of-module
      register: unit
      changed_when: false
      failed_when: "'/usr/local/bin/containerd' not in unit.stdout"
