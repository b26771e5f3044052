---
- name: Drain again if pods have started on the node since its drain
  ansible.builtin.import_role:
    name: gpufleet.rollout.drain
    tasks_from: recheck
    rolespec_validate: false
  vars:
    drain_node: "{{ _rollout_order.node }}"
    drain_rollout: "{{ _rollout_order.rollout }}"
    drain_under_lease: true
  when: _rollout_settings.cluster
