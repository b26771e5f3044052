---
- name: Upgrade one node with plain module calls
  hosts: gpu1
  gather_facts: false
  vars:
    target: {driver: 580.178.04, containerd: "{{ rollout_containerd }}", toolkit: 1.20.0}
  module_defaults:
    gpufleet.rollout.containerd:
      version: "{{ target.containerd }}"
      repositories: {docker: "{{ rollout_repositories.docker }}"}
    gpufleet.rollout.driver:
      version: "{{ target.driver }}"
      repository: "{{ rollout_repositories.driver }}"
    gpufleet.rollout.container_toolkit:
      version: "{{ target.toolkit }}"
      repository: "{{ rollout_repositories.toolkit }}"
    gpufleet.rollout.node_journal:
      target: "{{ target }}"
      repositories: "{{ rollout_repositories }}"
  tasks:
    - name: Stage
      tags: stage
      block:
        - name: Download containerd
          gpufleet.rollout.containerd: {download_only: true}
        - name: Download the driver
          gpufleet.rollout.driver: {download_only: true}
        - name: Download the toolkit
          gpufleet.rollout.container_toolkit: {download_only: true}
        - name: Save the rollback packages
          gpufleet.rollout.node_journal: {state: staged}
    - name: Open the journal
      gpufleet.rollout.node_journal: {state: changing}
      register: opened
    - name: Install containerd
      gpufleet.rollout.containerd: {offline: true, migrate_config: true}
    - name: Install the driver
      gpufleet.rollout.driver: {offline: true}
    - name: Install the toolkit
      gpufleet.rollout.container_toolkit: {offline: true}
    - name: Bring the node back
      ansible.builtin.import_tasks: return_to_service.yml
      vars:
        expected: "{{ opened.journal.before | combine(target, {'cdi': true, 'driver_flavor': 'open'}) }}"
    - name: Close the journal
      gpufleet.rollout.node_journal: {state: done}
