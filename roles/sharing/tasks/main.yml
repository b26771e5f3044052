---
- name: Start the Operator's operands, which do the partitioning
  gpufleet.rollout.node_maintenance:
    name: "{{ sharing_node }}"
    state: resumed
    kubeconfig: "{{ _sharing_settings.kubeconfig | default(omit) }}"
    context: "{{ _sharing_settings.kube_context | default(omit) }}"
  delegate_to: "{{ _sharing_settings.kube_host }}"
  become: false

- name: Change the layout, or go back
  block:
    - name: Apply the new layout
      ansible.builtin.import_tasks: partition.yml
      vars:
        _sharing_nodes: "{{ sharing_step.args.nodes }}"
  rescue:
    - name: Note what went wrong
      ansible.builtin.set_fact:
        _sharing_failure: "{{ ansible_failed_result.msg | default('The MIG change failed.') }}"
        sharing_restored: false

    - name: Apply the earlier layout
      ansible.builtin.import_tasks: partition.yml
      vars:
        _sharing_nodes: "{{ sharing_step.args.restore }}"

    - name: Note that the earlier layout is back
      ansible.builtin.set_fact:
        sharing_restored: true

    - name: Report the failed MIG change
      ansible.builtin.fail:
        msg: "{{ _sharing_failure }} The earlier layout is back."
