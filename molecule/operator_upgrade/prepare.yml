---
- name: Install GPU Operator 26.3.3
  ansible.builtin.import_playbook: ../operator.yml
  vars:
    installed: 26.3.3

- name: See 26.7 refused while the node runs containerd 1.7
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Ask the module, with a chart that does not exist
      gpufleet.rollout.gpu_operator:
        version: 26.7.3
        chart: /no/such/chart
      register: alone
      failed_when: >-
        alone.findings | selectattr('severity', 'eq', 'error') | items2dict('subject', 'id')
        != {'gpu1': 'gpu-operator-needs-newer-containerd'}

    - name: Ask the stack playbook, which leaves containerd alone
      ansible.builtin.command:
        argv:
          - ansible-playbook
          - gpufleet.rollout.stack
          - --extra-vars=rollout_operator=26.7.3 rollout_report_dir={{ rollout_report_dir }}
      register: stack
      changed_when: false
      failed_when: stack.rc == 0 or 'gpu-operator-needs-newer-containerd' not in stack.stdout ~ stack.stderr
