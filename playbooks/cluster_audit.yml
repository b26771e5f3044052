---
# What breaks on the way to a Kubernetes or add-on version. Needs no SSH.
- name: Read and evaluate
  ansible.builtin.import_playbook: parts/discover.yml
  vars:
    _rollout_playbook: cluster_audit

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
