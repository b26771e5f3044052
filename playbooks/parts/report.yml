---
- name: Report the result
  hosts: "{{ lookup('gpufleet.rollout.hosts').anyone }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: false
  timeout: 0
  debugger: never
  vars:
    _rollout_no_banner: true
    _rollout_state: "{{ lookup('gpufleet.rollout.run') }}"
  tasks:
    - name: Read the cluster again and release the Lease
      gpufleet.rollout.run.close:
      delegate_to: "{{ _rollout_state.kube_host }}"
      become: false
      run_once: true
      when: _rollout_state.has_to_close

    - name: Write the reports
      gpufleet.rollout.run.finish:
      run_once: true

    - name: Give the verdict
      gpufleet.rollout.run.give_verdict:
      run_once: true
