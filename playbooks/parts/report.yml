---
- name: Report
  hosts: localhost,all
  gather_facts: false
  vars:
    _rollout_state: "{{ lookup('gpufleet.rollout.run', 'state') }}"
  tasks:
    - name: Read the cluster again and give up the Lease
      gpufleet.rollout.run_step:
        step: close
      delegate_to: "{{ _rollout_state.kube_host }}"
      become: false
      run_once: true
      when: _rollout_state.has_to_close

    - name: Write the reports
      gpufleet.rollout.run_step:
        step: finish
      run_once: true
