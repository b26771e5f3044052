---
- name: Check that a reboot is required and safe
  ansible.builtin.import_role:
    name: gpufleet.rollout.reboot
    tasks_from: check
    rolespec_validate: false
  vars:
    reboot_for: [mig]
    reboot_waived: "{{ sharing_waived }}"

- name: Fail if a reboot would not fix the MIG change
  ansible.builtin.fail:
    msg: "{{ _sharing_first.msg }}"
  when: not reboot_check.reboot_required

- name: Check that the node is still empty
  ansible.builtin.import_role: &recheck
    name: gpufleet.rollout.drain
    tasks_from: recheck
    rolespec_validate: false
  vars: &drain
    drain_node: "{{ sharing_node }}"
    drain_rollout: "{{ sharing_rollout }}"
    drain_under_lease: "{{ sharing_under_lease }}"

- name: Reboot
  ansible.builtin.import_role:
    name: gpufleet.rollout.reboot
    tasks_from: reboot
    rolespec_validate: false

- name: Cordon the Node again if it re-registered during the reboot
  ansible.builtin.import_role: *recheck
  vars: *drain

- name: Resume the GPU Operator's pods, which those checks have paused
  ansible.builtin.import_tasks: resume.yml
