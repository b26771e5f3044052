---
- name: Start the run
  ansible.builtin.import_playbook: start.yml

- name: Read the nodes and the cluster
  hosts: "{{ lookup('gpufleet.rollout.hosts').selected }}"
  <<: &play
    gather_facts: false
    strategy: linear
    any_errors_fatal: false
    timeout: 0
    debugger: never
  vars:
    _rollout_state: "{{ lookup('gpufleet.rollout.run') }}"
    _rollout_settings: "{{ lookup('gpufleet.rollout.settings') }}"
  tasks:
    - name: Check the settings
      gpufleet.rollout.run.configure:
      run_once: true

    - name: Start updating the reports in the background
      gpufleet.rollout.run.keep_reports:
      run_once: true

    - name: Take the cluster's Lease, so that no other rollout runs
      gpufleet.rollout.run.take_lease:
      delegate_to: "{{ _rollout_settings.kube_host }}"
      become: false
      run_once: true
      when: _rollout_state.needs_lease

    - name: Read each node
      gpufleet.rollout.run.observe_node:
      become: true
      when: _rollout_state.reads_nodes

    - name: Read the cluster
      gpufleet.rollout.run.observe_cluster:
      delegate_to: "{{ _rollout_settings.kube_host }}"
      become: false
      run_once: true
      when: _rollout_state.reads_cluster

- name: Wait for nodes that an earlier run left rebooting
  hosts: "{{ lookup('gpufleet.rollout.hosts').awaited }}"
  <<: *play
  tasks:
    - name: Wait for the node to finish rebooting
      gpufleet.rollout.run.await_node:
      become: true

    - name: Read the cluster again
      gpufleet.rollout.run.observe_cluster:
      delegate_to: "{{ lookup('gpufleet.rollout.run').kube_host }}"
      become: false
      run_once: true

- name: Find the package versions that are available
  hosts: "{{ lookup('gpufleet.rollout.hosts').asking }}"
  <<: *play
  tasks:
    - name: Query the package repositories, without changing the node's sources
      gpufleet.rollout.run.ask_repositories:
      become: true

- name: Audit and plan
  hosts: "{{ lookup('gpufleet.rollout.hosts').first }}"
  <<: *play
  vars:
    _rollout_no_banner: true
  tasks:
    - name: Evaluate the findings and make the plan
      gpufleet.rollout.run.decide:
