---
# These tasks follow both an upgrade and a rollback.
- name: Reboot if that is required, and verify
  vars:
    <<: &reboot
      reboot_for: "{{ _rollout_reboot_for }}"
      reboot_operator_driver: "{{ _rollout_order.operator.provides_driver | default(false) }}"
      reboot_waived: "{{ _rollout_order.waived_checks }}"
    reboot_into: "{{ _rollout_expected }}"
  block:
    - name: Check the next boot
      ansible.builtin.import_role:
        name: gpufleet.rollout.reboot
        tasks_from: check
        rolespec_validate: false

    - name: Reboot and verify
      ansible.builtin.import_tasks: boot.yml
      vars:
        _rollout_partitions_next: "{{ _rollout_sharing is not none }}"

- name: Change the MIG layout
  ansible.builtin.include_role:
    name: gpufleet.rollout.sharing
    rolespec_validate: false
  vars:
    sharing_step: "{{ _rollout_sharing }}"
    sharing_node: "{{ _rollout_order.node }}"
    sharing_rollout: "{{ _rollout_order.rollout }}"
    sharing_waived: "{{ _rollout_order.waived_checks }}"
    sharing_under_lease: true
  when: _rollout_sharing is not none

- name: Enter the hooks phase
  gpufleet.rollout.run.enter_phase:
    phase: hooks
  when: _rollout_settings.before_release != []

- name: Run the before-release hooks
  ansible.builtin.include_tasks: "{{ _rollout_hook }}"
  loop: "{{ _rollout_settings.before_release }}"
  loop_control:
    loop_var: _rollout_hook

- name: Reboot again if the before-release hooks require it
  when: _rollout_settings.before_release != [] and _rollout_reboot_for != []
  vars:
    <<: *reboot
    # After a MIG change the recorded layout is outdated, and the MIG manager restores the new one.
    reboot_into: "{{ _rollout_expected | combine({} if _rollout_sharing is none else {'gpus': []}) }}"
    _rollout_partitions_next: false
  block:
    - name: Check the next boot again
      ansible.builtin.import_role:
        name: gpufleet.rollout.reboot
        tasks_from: check
        rolespec_validate: false

    - name: Reboot and verify again
      ansible.builtin.include_tasks: boot.yml
      when: reboot_check.reboot_required | default(false)

- name: Enter the uncordon phase
  gpufleet.rollout.run.enter_phase:
    phase: uncordon

- name: Close the journal
  ansible.builtin.import_role:
    name: gpufleet.rollout.journal
    rolespec_validate: false
  vars:
    journal_state: "{{ _rollout_closing }}"
  when: _rollout_closing is not none

- name: Wait for the GPUs, then uncordon the node
  ansible.builtin.import_role:
    name: gpufleet.rollout.release
    rolespec_validate: false
  vars:
    release_node: "{{ _rollout_order.node }}"
    # Use the boot ID that was read last: a MIG change can reboot after the verification, and a hook after that.
    release_boot_id: >-
      {{ verify_result.boot_id if _rollout_sharing is none or reboot_check.reboot_required | default(false) else sharing_boot_id }}
    release_allocatable: "{{ sharing_allocatable if _rollout_sharing is not none else {} }}"
  when: _rollout_settings.cluster

- name: Record the node's outcome
  gpufleet.rollout.run.record:
    status: "{{ _rollout_outcome }}"
    note: "{{ release_result.msg | default('') }}"
    seconds:
      cordoned: "{{ release_result.cordoned_seconds | default(0) }}"
      drain: "{{ drain_result.drain_seconds | default(0) + drain_result.wait_seconds | default(0) }}"
      packages: >-
        {{ (containerd_result.results | default([]) + [driver_result | default({}), container_toolkit_result | default({})])
           | map(attribute='package_seconds', default=0) | sum }}
      boot: "{{ reboot_seconds | default(0) }}"
      ready: "{{ release_result.wait_seconds | default(0) }}"
