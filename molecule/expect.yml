---
# Holds every node to the versions in `expected`, asking the node's own binaries and not the collection.
- name: Verify the nodes
  hosts: "{{ expected_on | default('gpu_nodes') }}"
  gather_facts: false
  tasks:
    - name: Ask the node's binaries
      ansible.builtin.command: "{{ item.command }}"
      loop:
        - {command: "nvidia-smi --query-gpu=driver_version --format=csv,noheader", shows: "{{ expected.driver }}"}
        - {command: containerd --version, shows: "{{ expected.containerd }}"}
        - {command: nvidia-ctk --version, shows: "version {{ expected.toolkit }}"}
        - {command: ctr plugins ls, shows: "grpc.v1 +cri .* ok"}
      register: answer
      changed_when: false
      failed_when: answer.rc != 0 or answer.stdout is not search(item.shows)

    - name: Look for the CDI devices
      ansible.builtin.command: nvidia-ctk cdi list
      register: devices
      changed_when: false
      failed_when: ('nvidia.com/gpu=all' in devices.stdout_lines) != expected.cdi | default(true)

    - name: Wait for the Node to serve, and for the workloads
      ansible.builtin.command: "kubectl {{ item }} --timeout=120s"
      loop:
        - wait --for=condition=Ready node/{{ inventory_hostname }}
        - rollout status deployment
      delegate_to: localhost
      changed_when: false
      when: rollout_cluster | default(true)

    - name: Look for a cordon
      ansible.builtin.command: kubectl get node {{ inventory_hostname }} -o jsonpath={.spec.unschedulable}
      delegate_to: localhost
      register: cordon
      changed_when: false
      failed_when: cordon.rc != 0 or cordon.stdout != ''
      when: rollout_cluster | default(true)
