---
# For rollout_before_release: runs as root on each node after the collection's own checks, before the uncordon.
# A failure fails the node.
- name: Run DCGM's short diagnostic
  ansible.builtin.command: dcgmi diag --run 1
  changed_when: false
