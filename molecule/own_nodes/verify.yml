---
- name: Verify
  hosts: gpu_nodes
  gather_facts: false
  tasks:
    - name: Ask the node's binaries for their versions
      ansible.builtin.command: "{{ item.command }}"
      loop:
        - {command: "nvidia-smi --query-gpu=driver_version --format=csv,noheader", shows: "580.178.04"}
        - {command: containerd --version, shows: "2.1."}
        - {command: nvidia-ctk --version, shows: "version 1.20."}
      register: answer
      changed_when: false
      failed_when: answer.rc != 0 or item.shows not in answer.stdout

    - name: Run a GPU pod
      ansible.builtin.command:
        argv:
          - kubectl
          - run
          - smoke-{{ inventory_hostname }}
          - --image=registry.example.test/busybox:1
          - --restart=Never
          - --override-type=strategic
          - --overrides={{ pod | to_json }}
      vars:
        pod:
          spec:
            nodeName: "{{ inventory_hostname }}"
            automountServiceAccountToken: false
            containers:
              - {name: "smoke-{{ inventory_hostname }}", command: [nvidia-smi, -L], resources: {limits: {nvidia.com/gpu: 1}}}
      delegate_to: localhost
      changed_when: false

    - name: Wait for it to succeed
      ansible.builtin.command: kubectl wait pod/smoke-{{ inventory_hostname }} --for=jsonpath={.status.phase}=Succeeded --timeout=120s
      delegate_to: localhost
      changed_when: false
