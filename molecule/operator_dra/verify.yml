---
- name: Verify that only one mode is there
  hosts: localhost
  gather_facts: false
  vars:
    is_dra: "{{ mode | default('dra') == 'dra' }}"
  tasks:
    - name: Look for the traces of each mode
      ansible.builtin.command: "kubectl get {{ item.what }} --all-namespaces --output=json"
      loop:
        - {what: "clusterpolicies", trace: cluster-policy, of_dra: false}
        - {what: "daemonsets,pods", trace: nvidia-device-plugin, of_dra: false}
        - {what: nodes, trace: 'gpu\.deploy\.device-plugin"', of_dra: false}
        - {what: nodes, trace: '"allocatable": {[^}]*"nvidia.com/gpu": "2"', of_dra: false}
        - {what: gpuclusters, trace: gpu-cluster, of_dra: true}
        - {what: "daemonsets,pods", trace: nvidia-dra-driver, of_dra: true}
        - {what: nodes, trace: 'gpu\.deploy\.dra-driver"', of_dra: true}
        - {what: resourceslices, trace: gpu-1, of_dra: true}
        - {what: deviceclasses, trace: gpu.nvidia.com, of_dra: true}
      register: found
      changed_when: false
      failed_when: found.rc != 0 or (found.stdout is search(item.trace)) != (item.of_dra == is_dra)

    - name: Look for what the move itself used
      ansible.builtin.command: kubectl get nodes,secrets --all-namespaces --output=json
      register: found
      changed_when: false
      failed_when: found.rc != 0 or 'mode-change' in found.stdout

    - name: Look for the site's values
      ansible.builtin.command: helm get values gpu-operator --namespace gpu-operator
      register: found
      changed_when: false
      failed_when: "'SITE_TOKEN' not in found.stdout"
