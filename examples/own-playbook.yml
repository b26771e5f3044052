---
# Uses the roles without the playbooks, to move one node at a time to another driver branch.
# The last role, release, uncordons the node.
#   ansible-playbook -i inventory own-playbook.yml -e rollout_driver=R595
- name: Change the driver
  hosts: gpu_nodes
  serial: 1
  become: true
  gather_facts: false
  pre_tasks:
    - name: Read the node
      gpufleet.rollout.node_info:
      register: before
  roles:
    - {role: gpufleet.rollout.driver, driver_phase: download}
    - {role: gpufleet.rollout.drain, drain_boot_id: "{{ before.node.boot_id }}"}
    - {role: gpufleet.rollout.driver, driver_phase: install}
    - gpufleet.rollout.reboot
    - gpufleet.rollout.cdi
    - {role: gpufleet.rollout.verify, verify_expected: {driver: "{{ rollout_driver }}", gpus: "{{ before.node.gpus }}"}}
    - {role: gpufleet.rollout.release, release_boot_id: "{{ verify_result.boot_id }}"}
