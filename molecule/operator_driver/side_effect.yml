---
- name: Verify the new driver
  ansible.builtin.import_playbook: ../operator_expect.yml
  vars:
    expected: {operator: 26.3.3, driver: "^595\\.91\\.07", containerd: " 1\\.7\\.", cordons: [1, 2]}

- name: Roll back
  ansible.builtin.import_playbook: gpufleet.rollout.rollback
  vars:
    rollout_operator_options:
      chart: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}/charts"
