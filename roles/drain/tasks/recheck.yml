---
- name: Check that the node is still cordoned and empty
  gpufleet.rollout.node_maintenance:
    name: "{{ drain_node }}"
    state: drained
    recheck: true
    allocatable: "{{ drain_result.allocatable | default(omit) }}"
    holder: "{{ drain_holder | default(omit, true) }}"
    rollout: "{{ drain_rollout | default(omit, true) }}"
    under_lease: "{{ drain_under_lease }}"
    timeout: "{{ _drain_settings.drain_timeout }}"
    evict_jobs: "{{ _drain_settings.evict_jobs }}"
    job_timeout: 0
    force: "{{ _drain_settings.evict_bare_pods }}"
    delete_emptydir_data: "{{ _drain_settings.delete_emptydir_data }}"
    wait_for: "{{ _drain_settings.wait_for | default(omit) }}"
    kubeconfig: "{{ _drain_settings.kubeconfig | default(omit) }}"
    context: "{{ _drain_settings.kube_context | default(omit) }}"
  delegate_to: "{{ _drain_settings.kube_host }}"
  become: false
