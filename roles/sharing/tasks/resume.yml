---
- name: Resume the GPU Operator's pods, which do the partitioning
  gpufleet.rollout.node_maintenance:
    name: "{{ sharing_node }}"
    state: resumed
    kubeconfig: "{{ _sharing_settings.kubeconfig | default(omit) }}"
    context: "{{ _sharing_settings.kube_context | default(omit) }}"
  delegate_to: "{{ _sharing_settings.kube_host }}"
  become: false
