---
# Stops an existing playbook before its first task if the versions that it would install do not work together.
#
#   ansible-playbook -i INVENTORY examples/gate.yml
#   ansible-playbook -i INVENTORY examples/gate.yml -e containerd_version=1.7.28    # refused
#
# Copy pre_tasks and the gate_ variables into your play, and point gate_stack at your own variables.
- name: Set up GPU nodes
  hosts: gpu_nodes
  gather_facts: false
  any_errors_fatal: true
  vars:
    kube_version: v1.36.5
    containerd_version: 2.3.7
    nvidia_driver_version: 580.178.04
    gpu_operator_version: v26.7.3
    gate_stack:
      kubernetes: "{{ kube_version }}"
      containerd: "{{ containerd_version }}"
      driver: "{{ nvidia_driver_version }}"
      gpu_operator: "{{ gpu_operator_version }}"
    gate_options:
      as_of: "{{ rollout_as_of | default(none) }}"
      waivers: "{{ rollout_waivers | default([]) }}"
      overlay: "{{ rollout_matrix_overlay | default(none) }}"
  pre_tasks:
    - name: Check that the versions work together
      ansible.builtin.assert:
        that: gate_stack is gpufleet.rollout.compatible(**gate_options)
        fail_msg: >-
          These versions are not known to work together.
          {% for item in gate_stack | gpufleet.rollout.compat_check(**gate_options) if item.waived is undefined %}
          {{ item.severity }} {{ item.id }}: {{ item.message }} {{ item.fix }}
          {% endfor %}
        quiet: true
  tasks:
    - name: Go on with your own tasks
      ansible.builtin.debug:
        msg: The gate is open.
