---
# Who runs a rollout, where each node stands, and what is left. Changes nothing, and needs no SSH.
- name: Show the rollout
  ansible.builtin.import_playbook: parts/steer.yml
  vars:
    _rollout_request: read
