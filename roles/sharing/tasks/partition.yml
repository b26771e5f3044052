---
- name: Have the MIG manager apply the layout
  gpufleet.rollout.gpu_sharing: &apply
    nodes: "{{ _sharing_nodes }}"
    under_lease: "{{ sharing_under_lease }}"
    timeout: "{{ _sharing_settings.verify_timeout }}"
    kubeconfig: "{{ _sharing_settings.kubeconfig | default(omit) }}"
    context: "{{ _sharing_settings.kube_context | default(omit) }}"
  delegate_to: "{{ _sharing_settings.kube_host }}"
  become: false
  register: _sharing_first
  failed_when: _sharing_first is failed and _sharing_first.mig_failed is not defined

# Included, since a skipped import would overwrite the results of the node's earlier reboot.
- name: Reboot if the MIG mode change requires it
  ansible.builtin.include_tasks: pending_mode.yml
  when: _sharing_first.mig_failed is defined

- name: Have the MIG manager finish the layout
  gpufleet.rollout.gpu_sharing: *apply
  delegate_to: "{{ _sharing_settings.kube_host }}"
  become: false
  register: _sharing_second
  when: _sharing_first.mig_failed is defined

- name: Make the new kernel the default, now that it has booted
  ansible.builtin.include_role:
    name: gpufleet.rollout.reboot
    tasks_from: check
    rolespec_validate: false
  when: _sharing_first.mig_failed is defined and reboot_check.new_kernel | default(none) is not none

- name: Refresh the CDI spec, which lists each MIG instance
  gpufleet.rollout.cdi:
    matrix_overlay: "{{ _sharing_settings.matrix_overlay }}"
  when: sharing_step.args.refresh_cdi | default(false)

- name: Read the boot ID
  ansible.builtin.slurp:
    src: /proc/sys/kernel/random/boot_id
  register: _sharing_boot

- name: Record the GPUs and boot ID that the Node must report before it is uncordoned
  ansible.builtin.set_fact:
    sharing_allocatable: "{{ (_sharing_second.allocatable | default(_sharing_first.allocatable))[sharing_node] }}"
    sharing_boot_id: "{{ _sharing_boot.content | b64decode | trim }}"
