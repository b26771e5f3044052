---
# The same way back into service follows an upgrade and a rollback.
- name: Check the next boot
  ansible.builtin.import_role:
    name: gpufleet.rollout.reboot
    tasks_from: check
    rolespec_validate: false
  vars: &reboot
    reboot_into: "{{ _rollout_expected }}"
    reboot_waived: "{{ _rollout_order.waived_checks }}"
  when: not _rollout_order.operator.provides_driver | default(false)

- name: Note that a reboot follows
  gpufleet.rollout.run.enter_phase:
    phase: reboot
  when: reboot_check.reboot_required | default(false)

- name: Check that the node is still empty
  ansible.builtin.import_tasks: recheck.yml
  when: reboot_check.reboot_required | default(false)

- name: Reboot if that is required
  ansible.builtin.import_role:
    name: gpufleet.rollout.reboot
    tasks_from: reboot
    rolespec_validate: false
  vars: *reboot

- name: Note that the checks begin
  gpufleet.rollout.run.enter_phase:
    phase: verify

- name: Cordon a Node that has registered anew
  ansible.builtin.import_tasks: recheck.yml
  when: reboot_check.reboot_required | default(false)

- name: Restore what a reboot loses
  ansible.builtin.import_role:
    name: gpufleet.rollout.reboot
    tasks_from: mig
    rolespec_validate: false
  vars: *reboot
  when: not _rollout_order.operator.provides_driver | default(false)

- name: Refresh CDI # noqa: ignore-errors
  ansible.builtin.import_role:
    name: gpufleet.rollout.cdi
    rolespec_validate: false
  ignore_errors: "{{ 'cdi' in _rollout_order.waived_checks }}"
  when: _rollout_expected.cdi

# Its toolkit rewrites containerd's config and restarts it, so the checks have to come afterwards.
- name: Start the GPU Operator's pods
  gpufleet.rollout.gpu_operands:
    name: "{{ _rollout_order.node }}"
    namespace: "{{ _rollout_order.operator.namespace }}"
    replace: "{{ _rollout_order.operator.replaces }}"
    gpu_pod: "{{ _rollout_order.operator.gpu_pod }}"
    under_lease: true
    timeout: "{{ _rollout_settings.verify_timeout }}"
    kubeconfig: "{{ _rollout_settings.kubeconfig | default(omit) }}"
    context: "{{ _rollout_settings.kube_context | default(omit) }}"
  delegate_to: "{{ _rollout_settings.kube_host }}"
  become: false
  # A MIG change starts them itself. One that was cut off would never offer the GPUs from before the drain.
  when: _rollout_order.operator is not none and (_rollout_sharing is none or _rollout_order.operator.replaces)

# A host that was bare before has no GPU to prove once it is bare again.
- name: Verify
  ansible.builtin.import_role:
    name: gpufleet.rollout.verify
    rolespec_validate: false
  vars:
    verify_expected: "{{ _rollout_expected }}"
    verify_waived: "{{ _rollout_order.waived_checks }}"
    verify_baseline: true
  when: _rollout_settings.cluster or _rollout_expected.driver is not none

- name: Change the MIG layout
  ansible.builtin.include_role:
    name: gpufleet.rollout.sharing
    rolespec_validate: false
  vars:
    sharing_step: "{{ _rollout_sharing }}"
    sharing_node: "{{ _rollout_order.node }}"
    sharing_rollout: "{{ _rollout_order.rollout }}"
    sharing_under_lease: true
  when: _rollout_sharing is not none

- name: Note that the hooks begin
  gpufleet.rollout.run.enter_phase:
    phase: hooks
  when: _rollout_settings.before_release != []

- name: Run the before-release hooks
  ansible.builtin.include_tasks: "{{ _rollout_hook }}"
  loop: "{{ _rollout_settings.before_release }}"
  loop_control:
    loop_var: _rollout_hook

- name: Note that only the uncordon is left
  gpufleet.rollout.run.enter_phase:
    phase: uncordon

- name: Close the journal
  ansible.builtin.import_role:
    name: gpufleet.rollout.journal
    rolespec_validate: false
  vars:
    journal_state: "{{ _rollout_closing }}"
  when: _rollout_closing is not none

- name: Release
  ansible.builtin.import_role:
    name: gpufleet.rollout.release
    rolespec_validate: false
  vars:
    release_node: "{{ _rollout_order.node }}"
    release_boot_id: "{{ sharing_boot_id if _rollout_sharing is not none else verify_result.boot_id }}"
    release_allocatable: "{{ sharing_allocatable if _rollout_sharing is not none else {} }}"
  when: _rollout_settings.cluster

- name: Note the outcome
  gpufleet.rollout.run.record:
    status: "{{ _rollout_outcome }}"
    note: "{{ release_result.msg | default('') }}"
    seconds:
      cordoned: "{{ release_result.cordoned_seconds | default(0) }}"
      drain: "{{ drain_result.drain_seconds | default(0) + drain_result.wait_seconds | default(0) }}"
      packages: >-
        {{ (containerd_result.results | default([]) + [driver_result | default({}), container_toolkit_result | default({})])
           | map(attribute='package_seconds', default=0) | sum }}
      boot: "{{ reboot_result.elapsed | default(0) }}"
      ready: "{{ release_result.wait_seconds | default(0) }}"
