---
# Returns nodes to their recorded earlier state, with the same drain and checks.
- name: Read and judge
  ansible.builtin.import_playbook: parts/observe.yml
  vars:
    _rollout_playbook: rollback

- name: Change
  ansible.builtin.import_playbook: parts/change.yml

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
