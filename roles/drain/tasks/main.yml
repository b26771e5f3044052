---
- name: Cordon and drain
  gpufleet.rollout.node_maintenance:
    name: "{{ drain_node }}"
    state: drained
    boot_id: "{{ drain_boot_id | default(omit, true) }}"
    holder: "{{ drain_holder | default(omit, true) }}"
    defer: "{{ drain_defer }}"
    rollout: "{{ drain_rollout | default(omit, true) }}"
    under_lease: "{{ drain_under_lease }}"
    timeout: "{{ _drain_settings.drain_timeout }}"
    evict_jobs: "{{ _drain_settings.evict_jobs }}"
    job_timeout: "{{ _drain_settings.job_timeout }}"
    wait: "{{ drain_wait }}"
    pause_operands: "{{ drain_pause_operands }}"
    time_limit: "{{ omit if drain_time_limit is none else drain_time_limit }}"
    force: "{{ _drain_settings.evict_bare_pods }}"
    delete_emptydir_data: "{{ _drain_settings.delete_emptydir_data }}"
    wait_for: "{{ _drain_settings.wait_for | default(omit) }}"
    kubeconfig: "{{ _drain_settings.kubeconfig | default(omit) }}"
    context: "{{ _drain_settings.kube_context | default(omit) }}"
  delegate_to: "{{ _drain_settings.kube_host }}"
  become: false
  register: drain_result
