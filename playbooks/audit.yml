---
# Reports findings for the nodes and the cluster as they are. Changes nothing.
- name: Read and evaluate the fleet
  ansible.builtin.import_playbook: parts/discover.yml
  vars:
    _rollout_playbook: audit

- name: Report the result
  ansible.builtin.import_playbook: parts/report.yml
