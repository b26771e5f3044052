---
- name: Install GPU Operator 26.3.3 with its defaults
  ansible.builtin.import_playbook: ../operator_defaults.yml
  vars:
    installed: 26.3.3

- name: Have the canary fail with the new chart's pods and the new containerd
  hosts: localhost
  gather_facts: false
  vars:
    settings:
      rollout_report_dir: "{{ rollout_report_dir }}"
      rollout_operator: "26.7"
      rollout_operator_options: {chart: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}/charts"}
      rollout_before_release: "{{ playbook_dir }}/fail.yml"
  tasks:
    - name: Upgrade
      ansible.builtin.command:
        argv: [ansible-playbook, gpufleet.rollout.upgrade, --extra-vars, "{{ settings | to_json }}"]
      register: run
      changed_when: true
      failed_when: "'1 failed and rolled back, 1 not started' not in run.stdout ~ run.stderr"

- name: Verify the earlier state
  ansible.builtin.import_playbook: ../operator_expect.yml
  vars:
    expected: {operator: 26.3.3, driver: "^580\\.126\\.20", containerd: " 1\\.7\\.", cordons: [1]}
