---
- name: Start
  ansible.builtin.import_playbook: start.yml
  vars:
    _rollout_playbook: status

- name: Find the cluster
  hosts: "{{ lookup('gpufleet.rollout.hosts').first }}"
  <<: &play
    gather_facts: false
    strategy: linear
    any_errors_fatal: false
    timeout: 0
    debugger: never
    vars:
      _rollout_no_banner: true
  tasks:
    - name: Check the settings
      gpufleet.rollout.run.configure:

- name: Ask the cluster
  hosts: "{{ lookup('gpufleet.rollout.hosts').anyone }}"
  <<: *play
  tasks:
    - name: Read or write the Lease
      gpufleet.rollout.run.steer:
        state: "{{ _rollout_request }}"
      delegate_to: "{{ lookup('gpufleet.rollout.run').kube_host }}"
      become: false
      run_once: true
