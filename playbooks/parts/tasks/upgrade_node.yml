---
- name: Roll the node
  block:
    - name: Run the before-drain hooks
      ansible.builtin.include_tasks: "{{ _rollout_hook }}"
      loop: "{{ _rollout_settings.before_drain }}"
      loop_control:
        loop_var: _rollout_hook

    - name: Enter the drain phase
      gpufleet.rollout.run.enter_phase:
        phase: drain
      when: _rollout_settings.before_drain != []

    - name: Drain
      ansible.builtin.import_role:
        name: gpufleet.rollout.drain
        rolespec_validate: false
      vars:
        drain_node: "{{ _rollout_order.node }}"
        drain_boot_id: "{{ _rollout_order.boot_id }}"
        drain_rollout: "{{ _rollout_order.rollout }}"
        drain_under_lease: true
        drain_defer: true
        drain_pause_operands: "{{ not _rollout_order.operator.replaces | default(false) }}"
        # Normally the scheduler waits for pods. The drain does so only for pods that a hook may have told to end.
        drain_wait: "{{ _rollout_settings.before_drain != [] and _rollout_settings.wait_for is defined }}"
        drain_time_limit: "{{ lookup('gpufleet.rollout.run').seconds_left if _rollout_order.stops_at_deadline else none }}"
      when: _rollout_settings.cluster

    - name: Decide whether to change the node now
      gpufleet.rollout.run.end_drain:
        waiting: "{{ drain_result.waiting | default(false) }}"
        deferred: "{{ drain_result.deferred | default(false) }}"
        note: "{{ drain_result.msg | default('') }}"
      register: _rollout_drained

    - name: Uncordon a node whose drain ended too late
      ansible.builtin.import_role:
        name: gpufleet.rollout.release
        rolespec_validate: false
      vars:
        release_node: "{{ _rollout_order.node }}"
      when: _rollout_drained.next == 'uncordon'

    - name: Free the slot of a node that is not changed now
      ansible.builtin.meta: end_host
      when: _rollout_drained.next != 'change'

    - name: Change the drained node
      ansible.builtin.import_tasks: apply.yml
  rescue:
    - name: Recover from the failure
      ansible.builtin.import_tasks: recover.yml
