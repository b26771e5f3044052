---
# Runs as root on each drained node, after the collection's own checks. A failure fails the node.
- name: Run DCGM's short diagnostic
  ansible.builtin.command: dcgmi diag --run 1
  changed_when: false
