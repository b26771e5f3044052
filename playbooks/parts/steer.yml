---
- name: Start the run
  ansible.builtin.import_playbook: start.yml
  vars:
    _rollout_playbook: status

- name: Read the settings for cluster access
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

- name: Show or control the rollout
  hosts: "{{ lookup('gpufleet.rollout.hosts').anyone }}"
  <<: *play
  tasks:
    - name: Read or update the rollout's Lease
      gpufleet.rollout.run.steer:
        state: "{{ _rollout_request }}"
      delegate_to: "{{ lookup('gpufleet.rollout.run').kube_host }}"
      become: false
      run_once: true
