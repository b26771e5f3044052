---
- name: Mark the Node
  when: _rollout_settings.cluster
  block:
    - name: Put the reason on the Node
      ansible.builtin.import_role:
        name: gpufleet.rollout.release
        tasks_from: withhold
        rolespec_validate: false
      vars:
        release_node: "{{ _rollout_order.node }}"
        release_allocatable: "{{ drain_result.allocatable | default({}) }}"
        release_failure: "{{ _rollout_failure.note }}"
  rescue:
    - name: Note that the Node could not be marked
      gpufleet.rollout.run.note_failure:

- name: Note the outcome
  gpufleet.rollout.run.record:
    status: failed
