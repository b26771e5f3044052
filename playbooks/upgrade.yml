---
# Plans, then carries the plan out. With --check it is the plan.
- name: Read and evaluate
  ansible.builtin.import_playbook: parts/discover.yml
  vars:
    _rollout_playbook: upgrade

- name: Stage
  ansible.builtin.import_playbook: parts/stage.yml

- name: Roll
  ansible.builtin.import_playbook: parts/roll.yml

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
