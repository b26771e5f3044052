---
# Writes a matrix overlay from upstream's feeds. Runs on the controller alone, and needs no inventory.
# --limit can leave localhost out, so any host may have to carry the step.
- name: Refresh the matrix
  hosts: localhost,all
  gather_facts: false
  strategy: linear
  tasks:
    - name: Read the feeds and write the overlay
      gpufleet.rollout.run.refresh_matrix:
      run_once: true
