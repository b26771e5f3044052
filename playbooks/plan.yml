---
# The audit, plus each node's steps, the waves and a drain forecast. Changes nothing.
- name: Read and evaluate the fleet
  ansible.builtin.import_playbook: parts/discover.yml
  vars:
    _rollout_playbook: plan

- name: Report the result
  ansible.builtin.import_playbook: parts/report.yml
