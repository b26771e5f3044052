---
# Ends a pause.
- name: Resume the rollout
  ansible.builtin.import_playbook: parts/steer.yml
  vars:
    _rollout_request: resumed
