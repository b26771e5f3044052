---
- name: Note that the rollback begins
  gpufleet.rollout.run.enter_phase:
    phase: rollback

- name: Make sure that no pod is in the way
  block:
    - name: Check that the node is still empty
      ansible.builtin.import_tasks: recheck.yml
  rescue:
    - name: Go on only if the cluster is down together with this node's runtime
      gpufleet.rollout.run.excuse_recheck:

- name: Go back to the recorded state
  ansible.builtin.import_role:
    name: gpufleet.rollout.journal
    rolespec_validate: false
  vars:
    journal_state: restoring
    journal_failure: "{{ _rollout_failure.note }}"

- name: Bring the node back as it was
  ansible.builtin.import_tasks: return_to_service.yml
  vars:
    _rollout_expected: "{{ journal_result.journal.before }}"
    _rollout_sharing: null
    _rollout_closing: restored
    _rollout_outcome: rolled_back
