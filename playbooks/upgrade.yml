---
# Plans, then carries the plan out. With --check it is the plan.
- name: Read and judge
  ansible.builtin.import_playbook: parts/observe.yml
  vars:
    _rollout_playbook: upgrade

- name: Change
  ansible.builtin.import_playbook: parts/change.yml

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
