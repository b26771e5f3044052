---
- name: Annotate the failed Node
  when: _rollout_settings.cluster
  block:
    - name: Leave the Node cordoned, and annotate it with the failure
      ansible.builtin.import_role:
        name: gpufleet.rollout.release
        tasks_from: withhold
        rolespec_validate: false
      vars:
        release_node: "{{ _rollout_order.node }}"
        release_allocatable: "{{ drain_result.allocatable | default({}) }}"
        release_failure: "{{ _rollout_failure.note }}"
  rescue:
    - name: Record that the Node could not be annotated
      gpufleet.rollout.run.note_failure:

- name: Record the node's outcome
  gpufleet.rollout.run.record:
    status: failed
