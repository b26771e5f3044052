---
- name: Install GPU Operator 26.3.3 with its defaults
  ansible.builtin.import_playbook: ../operator_defaults.yml
  vars:
    installed: 26.3.3

- name: Try a driver that does not load
  hosts: localhost
  gather_facts: false
  vars:
    lab: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}"
    checkout: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
    settings:
      rollout_report_dir: "{{ rollout_report_dir }}"
      rollout_operator_options: {chart: "{{ lab }}/charts"}
      rollout_driver: R595
      rollout_containerd: "1.7"
  tasks:
    - name: Switch the fault on
      ansible.builtin.command: "{{ checkout }}/tests/lab/ctl fault driver-does-not-load=595 {{ item }}"
      loop: [gpu1, gpu2]
      changed_when: true

    - name: Upgrade
      ansible.builtin.command:
        argv: [ansible-playbook, gpufleet.rollout.upgrade, --extra-vars, "{{ settings | to_json }}"]
      register: run
      changed_when: true
      failed_when: run.rc == 0

    - name: Check that the canary went back, and that no other node was touched
      vars:
        nodes: "{{ (lookup('ansible.builtin.file', rollout_report_dir ~ '/report.json') | from_json).nodes.values() }}"
      ansible.builtin.assert:
        that:
          - nodes | map(attribute='status') | sort == ['not_started', 'rolled_back']
          - "'driver:595.91.07' in nodes | map(attribute='note') | join"
        fail_msg: "{{ run.stdout[-5000:] }}"

    - name: Switch the fault off
      ansible.builtin.command: "{{ checkout }}/tests/lab/ctl fault driver-does-not-load {{ item }} --off"
      loop: [gpu1, gpu2]
      changed_when: true

- name: Verify the earlier state
  ansible.builtin.import_playbook: ../operator_expect.yml
  vars:
    expected: {operator: 26.3.3, driver: "^580\\.126\\.20", containerd: " 1\\.7\\.", cordons: [1]}
