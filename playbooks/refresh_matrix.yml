---
# Writes a matrix overlay from upstream's feeds. Runs on the controller alone, and needs no inventory.
- name: Refresh the matrix
  hosts: "{{ lookup('gpufleet.rollout.hosts').anyone }}"
  gather_facts: false
  strategy: linear
  vars:
    _rollout_no_banner: true
  tasks:
    - name: Read the feeds and write the overlay
      gpufleet.rollout.run.refresh_matrix:
      run_once: true
