---
- name: Leave the node cordoned, and annotate it with the failure
  gpufleet.rollout.node_maintenance:
    name: "{{ release_node }}"
    state: failed
    cordon: true
    allocatable: "{{ release_allocatable | default(omit, true) }}"
    reason: "{{ release_failure }}"
    kubeconfig: "{{ _release_settings.kubeconfig | default(omit) }}"
    context: "{{ _release_settings.kube_context | default(omit) }}"
  delegate_to: "{{ _release_settings.kube_host }}"
  become: false
