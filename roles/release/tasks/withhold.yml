---
- name: Leave the node cordoned, with the reason
  gpufleet.rollout.node_maintenance:
    name: "{{ release_node }}"
    state: failed
    reason: "{{ release_failure }}"
    kubeconfig: "{{ _release_settings.kubeconfig | default(omit) }}"
    context: "{{ _release_settings.kube_context | default(omit) }}"
  delegate_to: "{{ _release_settings.kube_host }}"
  become: false
