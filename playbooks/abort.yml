---
# Ends a live run once its nodes in progress have finished, and uncordons the nodes that are unchanged.
- name: Abort the rollout
  ansible.builtin.import_playbook: parts/steer.yml
  vars:
    _rollout_request: aborted
