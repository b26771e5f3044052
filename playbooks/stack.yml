---
# The cluster's half alone: Operator, sharing, MIG, DRA and monitoring.
- name: Read and judge
  ansible.builtin.import_playbook: parts/observe.yml
  vars:
    _rollout_playbook: stack

- name: Change
  ansible.builtin.import_playbook: parts/change.yml

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
