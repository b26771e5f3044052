---
- name: Change the GPU Operator
  gpufleet.rollout.gpu_operator:
    options: "{{ gpu_operator_options }}"
    version: "{{ _gpu_operator_step.args.version | default(omit) }}"
    mode: "{{ _gpu_operator_step.args.mode | default(omit) }}"
    host_managed: "{{ _gpu_operator_step.args.host_managed | default(omit) }}"
    mig_strategy: "{{ _gpu_operator_step.args.mig_strategy | default(omit) }}"
    plugin_configs: "{{ _gpu_operator_step.args.plugin_configs | default(omit) }}"
    mig_configs: "{{ _gpu_operator_step.args.mig_configs | default(omit) }}"
    node_groups: "{{ _gpu_operator_step.args.node_groups | default(omit) }}"
    pins: "{{ _gpu_operator_step.args.pins | default(omit) }}"
    hold: "{{ _gpu_operator_step.args.hold | default(omit) }}"
    evict_jobs: "{{ gpu_operator_consents.evict_jobs | default(false) }}"
    evict_bare_pods: "{{ gpu_operator_consents.evict_bare_pods | default(false) }}"
    delete_emptydir_data: "{{ gpu_operator_consents.delete_emptydir_data | default(false) }}"
    waivers: "{{ gpu_operator_waivers }}"
    under_lease: "{{ gpu_operator_under_lease }}"
    as_of: "{{ rollout_as_of | default(omit) }}"
    matrix_overlay: "{{ _gpu_operator_settings.matrix_overlay }}"
    kubeconfig: "{{ _gpu_operator_settings.kubeconfig | default(omit) }}"
    context: "{{ _gpu_operator_settings.kube_context | default(omit) }}"
  loop: "{{ gpu_operator_steps | rejectattr('component', 'eq', 'sharing') }}"
  loop_control:
    loop_var: _gpu_operator_step
    label: "{{ _gpu_operator_step.component }} to {{ _gpu_operator_step.to }}"
    # A loop goes on after a failure, and the next step would try the failed upgrade again.
    break_when: gpu_operator_result is failed
  delegate_to: "{{ _gpu_operator_settings.kube_host }}"
  become: false
  register: gpu_operator_result

- name: Change the sharing of nodes that need no drain
  gpufleet.rollout.gpu_sharing:
    nodes: "{{ _gpu_operator_step.args.nodes }}"
    under_lease: "{{ gpu_operator_under_lease }}"
    timeout: "{{ _gpu_operator_settings.verify_timeout }}"
    kubeconfig: "{{ _gpu_operator_settings.kubeconfig | default(omit) }}"
    context: "{{ _gpu_operator_settings.kube_context | default(omit) }}"
  loop: "{{ gpu_operator_steps | selectattr('component', 'eq', 'sharing') }}"
  loop_control:
    loop_var: _gpu_operator_step
    label: "{{ _gpu_operator_step.to }}"
  delegate_to: "{{ _gpu_operator_settings.kube_host }}"
  become: false
