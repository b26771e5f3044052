---
# Returns nodes to their recorded earlier state, with the same drain and checks.
- name: Read and evaluate the fleet
  ansible.builtin.import_playbook: parts/discover.yml
  vars:
    _rollout_playbook: rollback

- name: Prepare the nodes while they still serve workloads
  ansible.builtin.import_playbook: parts/stage.yml

- name: Drain, change, verify and uncordon each node
  ansible.builtin.import_playbook: parts/roll.yml

- name: Report the result
  ansible.builtin.import_playbook: parts/report.yml
