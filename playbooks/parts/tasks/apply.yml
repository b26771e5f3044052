---
- name: Start counting the time spent rebooting
  ansible.builtin.set_fact:
    reboot_seconds: 0

- name: Open the journal
  ansible.builtin.import_role:
    name: gpufleet.rollout.journal
    rolespec_validate: false
  vars:
    journal_state: changing
    journal_only_target: true
    journal_maintenance: "{{ _rollout_order.maintenance }}"
    journal_rollout: "{{ _rollout_order.rollout }}"
    journal_target: "{{ _rollout_order.target }}"
  when: _rollout_order.journaled

- name: Enter the phase in which the node changes
  gpufleet.rollout.run.enter_phase:
    phase: "{{ 'hooks' if _rollout_settings.after_drain else 'packages' }}"
    changes: true

- name: Pause the GPU Operator's outdated pods before the hooks run
  ansible.builtin.import_tasks: recheck.yml
  when: _rollout_settings.after_drain != [] and _rollout_order.operator.replaces | default(false)

- name: Run the after-drain hooks
  ansible.builtin.include_tasks: "{{ _rollout_hook }}"
  loop: "{{ _rollout_settings.after_drain }}"
  loop_control:
    loop_var: _rollout_hook

- name: Enter the packages phase
  gpufleet.rollout.run.enter_phase:
    phase: packages
  when: _rollout_settings.after_drain != []

- name: Check that the node is still empty
  ansible.builtin.import_tasks: recheck.yml

- name: Restore the packages and files that the journal records
  ansible.builtin.import_role:
    name: gpufleet.rollout.journal
    rolespec_validate: false
  vars:
    journal_state: restoring
  when: _rollout_order.restores

- name: Install the packages
  ansible.builtin.import_tasks: packages.yml
  vars:
    _rollout_phase: install

- name: Return the node to service
  ansible.builtin.import_tasks: return_to_service.yml
  vars:
    _rollout_expected: "{{ _rollout_order.expected }}"
    _rollout_sharing: "{{ _rollout_order.sharing }}"
    _rollout_closing: "{{ _rollout_order.closing }}"
    _rollout_reboot_for: "{{ _rollout_order.reboot_for }}"
    _rollout_outcome: done
