---
# The cluster's half alone: Operator, sharing, MIG, DRA and monitoring.
- name: Read and evaluate
  ansible.builtin.import_playbook: parts/discover.yml
  vars:
    _rollout_playbook: stack

- name: Stage
  ansible.builtin.import_playbook: parts/stage.yml

- name: Roll
  ansible.builtin.import_playbook: parts/roll.yml

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
