---
- name: Prepare the node, or record why that failed
  block:
    # This comes first, so that a rollback after any interruption knows which rollout is the newest.
    - name: Record the rollout on the node
      ansible.builtin.import_role:
        name: gpufleet.rollout.journal
        rolespec_validate: false
      vars:
        journal_state: planned
        journal_rollout: "{{ _rollout_order.rollout }}"
        journal_target: "{{ _rollout_order.target }}"
      when: _rollout_order.journaled

    - name: Check that the rollback can finish
      ansible.builtin.import_role:
        name: gpufleet.rollout.journal
        rolespec_validate: false
      vars:
        journal_state: restoring
      check_mode: true
      when: _rollout_order.restores

    - name: Run the checks before the drain
      gpufleet.rollout.run.precheck:
      when: _rollout_order.prechecks is not none
      register: _rollout_precheck

    - name: Download and save packages, unless a check failed
      when: not _rollout_precheck.refused | default(false)
      block:
        - name: Finish a package transaction that an earlier run left halfway
          ansible.builtin.import_role:
            name: gpufleet.rollout.journal
            rolespec_validate: false
          vars:
            journal_state: changing
          when: _rollout_order.repairs_first

        # A node that needs no drain gets its pins now. The others only download.
        - name: Download or pin the packages
          ansible.builtin.import_tasks: packages.yml
          vars:
            _rollout_phase: "{{ 'download' if _rollout_order.drains else 'install' }}"

        - name: Save the rollback packages
          ansible.builtin.import_role:
            name: gpufleet.rollout.journal
            rolespec_validate: false
          vars:
            journal_state: staged
            journal_only_target: true
            journal_rollout: "{{ _rollout_order.rollout }}"
            journal_target: "{{ _rollout_order.target }}"
          when: _rollout_order.journaled

        - name: Defer the node if its rollback packages are incomplete
          gpufleet.rollout.run.require_rollback:
            gaps: "{{ journal_result.journal.unsecured }}"
          when: _rollout_order.journaled and not _rollout_order.halfway and journal_result.journal.unsecured != []

        - name: Finish a node that needs no drain
          when: not _rollout_order.drains
          block:
            - name: Refresh CDI
              ansible.builtin.import_role:
                name: gpufleet.rollout.cdi
                rolespec_validate: false
              when: _rollout_order.cdi

            - name: Remove the Node annotation that an earlier run left
              ansible.builtin.import_role:
                name: gpufleet.rollout.release
                rolespec_validate: false
              vars:
                release_node: "{{ _rollout_order.node }}"
              when: _rollout_order.removes_annotation

            - name: Record that the node is done
              gpufleet.rollout.run.record:
                status: done
  rescue:
    - name: Record the failure
      gpufleet.rollout.run.note_failure:
