---
- name: Stage, while every node still serves
  hosts: "{{ lookup('gpufleet.rollout.run', 'work') }}"
  gather_facts: false
  become: true
  vars: &vars
    _rollout_lost_is_failed: true
    _rollout_order: "{{ lookup('gpufleet.rollout.run', 'order') }}"
    _rollout_settings: "{{ lookup('gpufleet.rollout.run', 'settings') }}"
  tasks:
    - name: Stage the node
      ansible.builtin.import_tasks: tasks/stage.yml

- name: Cluster steps before the nodes
  hosts: "{{ lookup('gpufleet.rollout.run', 'before') }}"
  gather_facts: false
  vars: *vars
  tasks:
    - name: Change the GPU stack
      ansible.builtin.import_tasks: tasks/cluster.yml
      vars:
        _rollout_stage: before

- name: Roll
  hosts: "{{ lookup('gpufleet.rollout.run', 'rolling') }}"
  serial: "{{ lookup('gpufleet.rollout.run', 'waves') }}"
  strategy: linear
  become: true
  gather_facts: false
  vars: *vars
  tasks:
    - name: Roll the wave
      ansible.builtin.import_tasks: tasks/wave.yml

- name: Cluster steps after the nodes
  hosts: "{{ lookup('gpufleet.rollout.run', 'after') }}"
  gather_facts: false
  vars: *vars
  tasks:
    - name: Change the GPU stack
      ansible.builtin.import_tasks: tasks/cluster.yml
      vars:
        _rollout_stage: after
