---
# No node starts, in this run or a later one, until `resume`. Nodes in progress finish.
- name: Pause the rollout
  ansible.builtin.import_playbook: parts/steer.yml
  vars:
    _rollout_request: paused
