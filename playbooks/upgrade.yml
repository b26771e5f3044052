---
# Plans, then carries the plan out. With --check it is the plan.
- name: Read and evaluate the fleet
  ansible.builtin.import_playbook: parts/discover.yml
  vars:
    _rollout_playbook: upgrade

- name: Prepare the nodes while they still serve workloads
  ansible.builtin.import_playbook: parts/stage.yml

- name: Drain, change, verify and uncordon each node
  ansible.builtin.import_playbook: parts/roll.yml

- name: Report the result
  ansible.builtin.import_playbook: parts/report.yml
