---
- name: Fail the site's own check, once
  ansible.builtin.command: mkdir /run/failed-once
  register: made
  changed_when: false
  failed_when: made.rc == 0
