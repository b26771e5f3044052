---
- name: Note the failure
  gpufleet.rollout.run_step:
    step: note_failure
  register: _rollout_failure

- name: Recover the node
  block:
    - name: Release a node that was never touched
      ansible.builtin.import_role:
        name: gpufleet.rollout.release
        rolespec_validate: false
      vars:
        release_node: "{{ _rollout_order.node }}"
      when: _rollout_failure.recovery == 'release'

    - name: Roll the node back
      ansible.builtin.include_tasks: undo.yml
      when: _rollout_failure.recovery == 'undo'

    - name: Keep the node out of service
      ansible.builtin.include_tasks: withhold.yml
      when: _rollout_failure.recovery == 'withhold'
  rescue:
    - name: Note that the recovery failed too
      gpufleet.rollout.run_step:
        step: note_failure
      register: _rollout_failure

    - name: Keep the node out of service after all
      ansible.builtin.include_tasks: withhold.yml
