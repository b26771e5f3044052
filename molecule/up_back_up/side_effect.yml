---
- name: Roll back
  ansible.builtin.import_playbook: gpufleet.rollout.rollback
  vars:
    rollout_hosts: gpu1

- name: Verify the earlier state
  ansible.builtin.import_playbook: ../expect.yml
  vars:
    expected_on: gpu1
    expected: {driver: "^535\\.", containerd: " 1\\.7\\.", toolkit: "1\\.17\\.", cdi: false}
