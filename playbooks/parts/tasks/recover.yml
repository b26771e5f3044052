---
- name: Record the failure
  gpufleet.rollout.run.note_failure:
    restored: "{{ sharing_restored | default(false) }}"
  register: _rollout_failure

- name: Recover the node
  block:
    - name: Uncordon a node that was not changed
      ansible.builtin.import_role:
        name: gpufleet.rollout.release
        rolespec_validate: false
      vars:
        release_node: "{{ _rollout_order.node }}"
      when: _rollout_failure.recovery == 'uncordon'

    - name: Roll the node back
      ansible.builtin.import_tasks: rollback_node.yml
      when: _rollout_failure.recovery == 'rollback'

    - name: Leave the node cordoned
      ansible.builtin.import_tasks: leave_cordoned.yml
      when: _rollout_failure.recovery == 'leave_cordoned'
  rescue:
    - name: Record that the recovery failed too
      gpufleet.rollout.run.note_failure:
      register: _rollout_failure

    - name: Leave the node cordoned after the failed recovery
      ansible.builtin.import_tasks: leave_cordoned.yml
      when: _rollout_failure.recovery != 'none'
