---
# Finds what an upgrade of Kubernetes or an add-on would break. Needs no SSH.
- name: Read and evaluate the fleet
  ansible.builtin.import_playbook: parts/discover.yml
  vars:
    _rollout_playbook: cluster_audit

- name: Report the result
  ansible.builtin.import_playbook: parts/report.yml
