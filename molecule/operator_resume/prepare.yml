---
- name: Install GPU Operator 26.3.3 with its defaults
  ansible.builtin.import_playbook: ../operator_defaults.yml
  vars:
    installed: 26.3.3

- name: Kill an upgrade
  hosts: localhost
  gather_facts: false
  vars:
    lab: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}"
    settings:
      rollout_report_dir: "{{ rollout_report_dir }}"
      rollout_operator_options: {chart: "{{ lab }}/charts"}
      rollout_operator: "26.7"
  tasks:
    - name: Upgrade until the first driver pod has gone
      ansible.builtin.shell:
        executable: /bin/bash
        cmd: |
          set -o pipefail
          setsid ansible-playbook gpufleet.rollout.upgrade --extra-vars "$SETTINGS" > {{ lab | quote }}/killed.log 2>&1 &
          until kubectl get pods --namespace gpu-operator --output=yaml | grep 'driver:580.178.04' > /dev/null; do
            kill -0 $! || exit 1
            sleep 1
          done
          kill -KILL -- -$!
      environment:
        SETTINGS: "{{ settings | to_json }}"
      changed_when: true

    - name: Check that the nodes are held, and one is cordoned
      ansible.builtin.command: kubectl get nodes --selector nvidia.com/gpu-driver-upgrade.skip=true --no-headers
      register: held
      changed_when: false
      failed_when: held.stdout_lines | length != 2 or held.stdout_lines | select('search', 'Disabled') | length != 1
