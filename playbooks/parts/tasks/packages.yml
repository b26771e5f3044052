---
- name: Run the containerd role
  ansible.builtin.import_role:
    name: gpufleet.rollout.containerd
    rolespec_validate: false
  vars:
    containerd_hops: "{{ _rollout_order.components.containerd.upgrade_steps | default([]) }}"
    containerd_phase: "{{ _rollout_phase }}"

- name: Run the driver role
  ansible.builtin.import_role:
    name: gpufleet.rollout.driver
    rolespec_validate: false
  vars:
    driver_target: "{{ _rollout_order.components.driver }}"
    driver_phase: "{{ _rollout_phase }}"
  when: _rollout_order.components.driver is defined

- name: Run the container_toolkit role
  ansible.builtin.import_role:
    name: gpufleet.rollout.container_toolkit
    rolespec_validate: false
  vars:
    container_toolkit_target: "{{ _rollout_order.components.toolkit }}"
    container_toolkit_phase: "{{ _rollout_phase }}"
  when: _rollout_order.components.toolkit is defined
