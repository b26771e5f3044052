---
# Starts the fake GPU Operator, and installs the release in `installed` with Helm alone.
- name: Set the GPU Operator up
  hosts: localhost
  gather_facts: false
  vars:
    site_values:
      driver: {enabled: false}
      toolkit: {enabled: false}
      devicePlugin:
        env: [{name: SITE_TOKEN, value: not-for-reports}]
  tasks:
    - name: Start the controller and install the chart
      ansible.builtin.command:
        argv: [python, -m, tests.lab.operator, start, --install, "{{ installed }}", --values, "{{ site_values | to_json }}"]
        chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
