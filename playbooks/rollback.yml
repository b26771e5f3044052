---
# Returns nodes to their recorded earlier state, with the same drain and checks.
- name: Read and evaluate
  ansible.builtin.import_playbook: parts/discover.yml
  vars:
    _rollout_playbook: rollback

- name: Stage
  ansible.builtin.import_playbook: parts/stage.yml

- name: Roll
  ansible.builtin.import_playbook: parts/roll.yml

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
