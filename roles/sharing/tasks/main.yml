---
- name: Resume the GPU Operator's pods
  ansible.builtin.import_tasks: resume.yml

- name: Change the MIG layout, or restore the earlier one
  block:
    - name: Apply the new layout
      ansible.builtin.import_tasks: partition.yml
      vars:
        _sharing_nodes: "{{ sharing_step.args.nodes }}"
  rescue:
    - name: Record why the MIG change failed
      ansible.builtin.set_fact:
        _sharing_failure: "{{ ansible_failed_result.msg | default('The MIG change failed.') }}"
        sharing_restored: false

    - name: Resume the GPU Operator's pods, in case the check before a reboot has paused them
      ansible.builtin.import_tasks: resume.yml

    - name: Apply the earlier layout
      ansible.builtin.import_tasks: partition.yml
      vars:
        _sharing_nodes: "{{ sharing_step.args.restore }}"

    - name: Record that the earlier layout is restored
      ansible.builtin.set_fact:
        sharing_restored: true

    - name: Report the failed MIG change
      ansible.builtin.fail:
        msg: "{{ _sharing_failure }} The earlier layout is back."
