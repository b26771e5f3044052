---
# The audit, plus each node's steps, the waves and a drain forecast. Changes nothing.
- name: Read and judge
  ansible.builtin.import_playbook: parts/observe.yml
  vars:
    _rollout_playbook: plan

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
