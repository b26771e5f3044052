---
- name: Check the next boot
  ansible.builtin.import_tasks: check.yml

- name: Reboot if that is required
  ansible.builtin.import_tasks: reboot.yml

- name: Restore the MIG layout after the reboot
  ansible.builtin.import_tasks: mig.yml
