---
- name: Change the GPU Operator before the nodes
  hosts: "{{ lookup('gpufleet.rollout.hosts').before }}"
  <<: &play
    gather_facts: false
    strategy: linear
    any_errors_fatal: false
    timeout: 0
    debugger: never
  vars: &vars
    _rollout_lost_is_failed: true
    release_under_lease: true
    _rollout_order: "{{ lookup('gpufleet.rollout.order') }}"
    _rollout_settings: "{{ lookup('gpufleet.rollout.settings') }}"
  tasks:
    - name: Run the plan's cluster steps
      ansible.builtin.import_tasks: tasks/cluster.yml
      vars:
        _rollout_stage: before

- name: Start the scheduler
  hosts: "{{ lookup('gpufleet.rollout.hosts').dispatcher }}"
  <<: *play
  vars: *vars
  tasks:
    - name: Start the process that schedules the nodes
      gpufleet.rollout.run.start_dispatcher:
      delegate_to: "{{ _rollout_settings.kube_host }}"
      become: false

# A host runs these tasks when the scheduler admits it, at its own pace: see plugin_utils/ansible/admission.py.
# They are all imported, since an include is loaded again for each host.
- name: Drain, change, verify and uncordon each node
  hosts: "{{ lookup('gpufleet.rollout.hosts').rolling }}"
  gather_facts: false
  strategy: free
  any_errors_fatal: false
  timeout: 0
  debugger: never
  become: true
  vars:
    <<: *vars
    _rollout_dispatched: true
    # For hooks: see docs/upgrading.md.
    rollout_run:
      playbook: "{{ lookup('gpufleet.rollout.run').playbook }}"
      node: "{{ _rollout_order.node }}"
      maintenance: "{{ _rollout_order.maintenance }}"
      kube_host: "{{ _rollout_settings.kube_host }}"
      kubeconfig: "{{ _rollout_settings.kubeconfig | default(none) }}"
      kube_context: "{{ _rollout_settings.kube_context | default(none) }}"
  tasks:
    - name: Upgrade the node
      ansible.builtin.import_tasks: tasks/upgrade_node.yml

- name: Change the GPU Operator after the nodes
  hosts: "{{ lookup('gpufleet.rollout.hosts').after }}"
  <<: *play
  vars: *vars
  tasks:
    - name: Run the plan's cluster steps
      ansible.builtin.import_tasks: tasks/cluster.yml
      vars:
        _rollout_stage: after
