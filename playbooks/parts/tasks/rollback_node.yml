---
- name: Enter the rollback phase
  gpufleet.rollout.run.enter_phase:
    phase: rollback

- name: Roll back the GPU Operator's Helm release
  ansible.builtin.import_role:
    name: gpufleet.rollout.gpu_operator
    rolespec_validate: false
  vars:
    gpu_operator_steps: [{component: gpu_operator, to: its earlier revision, args: {hold: undo}}]
    gpu_operator_under_lease: true
  when: _rollout_failure.undoes

- name: Make sure that the node is empty before the rollback
  block:
    - name: Check that the node is still empty
      ansible.builtin.import_tasks: recheck.yml
  rescue:
    - name: Continue only if both the API server and this node's containerd are down
      gpufleet.rollout.run.require_runtime_down:

- name: Restore the packages and files that the journal records
  ansible.builtin.import_role:
    name: gpufleet.rollout.journal
    rolespec_validate: false
  vars:
    journal_state: restoring
    journal_failure: "{{ _rollout_failure.note }}"

- name: Return the rolled-back node to service
  ansible.builtin.import_tasks: return_to_service.yml
  vars:
    _rollout_expected: "{{ journal_result.journal.before }}"
    _rollout_sharing: null
    _rollout_closing: restored
    _rollout_reboot_for: []
    _rollout_outcome: rolled_back

- name: End the hold on the GPU Operator's own upgrades
  ansible.builtin.import_role:
    name: gpufleet.rollout.gpu_operator
    rolespec_validate: false
  vars:
    gpu_operator_steps: [{component: gpu_operator, to: no hold, args: {hold: end}}]
    gpu_operator_under_lease: true
  when: _rollout_failure.undoes
