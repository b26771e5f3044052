---
- name: Install GPU Operator 26.7.0
  ansible.builtin.import_playbook: ../operator.yml
  vars:
    installed: 26.7.0

- name: Put a GPU pod on each node
  hosts: gpu_nodes
  gather_facts: false
  tasks:
    - name: Start the pod
      ansible.builtin.command:
        cmd: kubectl apply --filename -
        stdin: "{{ deployment | to_json }}"
      vars:
        deployment:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: "{{ inventory_hostname }}"}
          spec:
            selector:
              matchLabels: {app: "{{ inventory_hostname }}"}
            template:
              metadata:
                labels: {app: "{{ inventory_hostname }}"}
              spec:
                nodeSelector: {kubernetes.io/hostname: "{{ inventory_hostname }}"}
                automountServiceAccountToken: false
                containers:
                  - name: main
                    image: registry.example.test/busybox:1
                    command: [sh, -ec, "trap exit TERM; nvidia-smi -L; sleep 9999999 & wait"]
                    resources:
                      limits: {nvidia.com/gpu: 1}
      delegate_to: localhost
      changed_when: true

    - name: Wait for it
      ansible.builtin.command: kubectl rollout status deployment/{{ inventory_hostname }} --timeout=120s
      delegate_to: localhost
      changed_when: false

- name: Have MIG mode need a reboot, as on many virtual machines
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Switch the fault on
      ansible.builtin.command:
        cmd: tests/lab/ctl fault mig-needs-reboot gpu2
        chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
