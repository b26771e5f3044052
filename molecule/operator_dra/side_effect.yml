---
- name: Move back
  hosts: localhost
  gather_facts: false
  vars:
    variables:
      rollout_mode: device_plugin
      rollout_report_dir: "{{ rollout_report_dir }}"
      rollout_operator_options:
        chart: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}/charts"
        values:
          toolkit:
            env: [{name: TOKEN, value: not-for-reports}]
  tasks:
    - name: Run the stack playbook twice, the second time with no change, and neither showing a value
      ansible.builtin.command:
        argv: [ansible-playbook, gpufleet.rollout.stack, -vvv, --diff, --extra-vars, "{{ variables | to_json }}"]
      loop: [true, false]
      register: stack
      changed_when: item
      failed_when: >-
        stack.rc != 0 or (stack.stdout is search('changed=[1-9]')) != item
        or 'not-for-reports' in stack.stdout + stack.stderr

- name: Verify
  ansible.builtin.import_playbook: verify.yml
  vars:
    mode: device_plugin
