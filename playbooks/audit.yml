---
# Findings for the nodes and the cluster as they are. Changes nothing.
- name: Read and judge
  ansible.builtin.import_playbook: parts/observe.yml
  vars:
    _rollout_playbook: audit

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
