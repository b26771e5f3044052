---
- name: Check that rollouts are not paused
  hosts: "{{ lookup('gpufleet.rollout.hosts').work[:1] }}"
  <<: &play
    gather_facts: false
    strategy: linear
    any_errors_fatal: false
    timeout: 0
    debugger: never
  tasks:
    - name: Wait while rollouts are paused
      gpufleet.rollout.run.wait_while_paused:
      delegate_to: "{{ lookup('gpufleet.rollout.run').kube_host }}"
      become: false

- name: Prepare the nodes while they still serve workloads
  hosts: "{{ lookup('gpufleet.rollout.hosts').work }}"
  <<: *play
  become: true
  vars:
    _rollout_lost_is_failed: true
    release_under_lease: true
    _rollout_order: "{{ lookup('gpufleet.rollout.order') }}"
    _rollout_settings: "{{ lookup('gpufleet.rollout.settings') }}"
  tasks:
    - name: Stage the node
      ansible.builtin.import_tasks: tasks/stage.yml
