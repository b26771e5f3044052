---
# Installs the release in `installed` with the chart's defaults, puts GPU pods on the nodes and starts the monitor.
- name: Set the GPU Operator up
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the controller, the workloads and the monitor
      ansible.builtin.command:
        cmd: "{{ item }}"
        chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      loop:
        - python -m tests.lab.operator start --install {{ installed }}
        - kubectl apply --filename molecule/training.yml
        - kubectl rollout status deployment/training --timeout=180s
        - python -m tests.lab.monitor start
      changed_when: true
