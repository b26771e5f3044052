---
- name: Start the run
  hosts: "{{ lookup('gpufleet.rollout.hosts').anyone }}"
  # Whatever ansible.cfg says: failures are handled node by node, and each wait has a limit of its own.
  gather_facts: false
  strategy: linear
  any_errors_fatal: false
  timeout: 0
  debugger: never
  vars:
    _rollout_no_banner: true
  tasks:
    - name: Select the hosts
      gpufleet.rollout.run.select:
        playbook: "{{ _rollout_playbook }}"
      run_once: true
