---
# Findings for the nodes and the cluster as they are. Changes nothing.
- name: Read and evaluate
  ansible.builtin.import_playbook: parts/discover.yml
  vars:
    _rollout_playbook: audit

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
