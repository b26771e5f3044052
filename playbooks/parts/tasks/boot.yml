---
# Reboots if the boot check asks for it, then verifies the node against reboot_into.
- name: Enter the reboot phase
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

- name: Enter the verify phase
  gpufleet.rollout.run.enter_phase:
    phase: verify

- name: Cordon the Node again if it re-registered during the reboot
  ansible.builtin.import_tasks: recheck.yml
  when: reboot_check.reboot_required | default(false)

- name: Restore the MIG layout after the reboot
  ansible.builtin.import_role:
    name: gpufleet.rollout.reboot
    tasks_from: mig
    rolespec_validate: false
  when: not _rollout_order.operator.provides_driver | default(false)

- name: Refresh CDI # noqa: ignore-errors
  ansible.builtin.import_role:
    name: gpufleet.rollout.cdi
    rolespec_validate: false
  ignore_errors: "{{ 'cdi' in _rollout_order.waived_checks }}"
  when: reboot_into.cdi

# The Operator's toolkit rewrites containerd's config and restarts it, so the checks have to come afterwards.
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
  # A MIG change starts these pods itself. After an interrupted one, the Node would never advertise its earlier GPUs.
  when: _rollout_order.operator is not none and (not _rollout_partitions_next or _rollout_order.operator.replaces)

# A host that is rolled back to having no driver has no GPU to verify.
- name: Verify the node
  ansible.builtin.import_role:
    name: gpufleet.rollout.verify
    rolespec_validate: false
  vars:
    verify_expected: >-
      {{ reboot_into | combine({'kernel': reboot_check.new_kernel | default(none) or reboot_into.kernel | default(none)}) }}
    verify_waived: "{{ _rollout_order.waived_checks }}"
    verify_baseline: true
  when: _rollout_settings.cluster or reboot_into.driver is not none
