---
- name: Verify the node
  ansible.builtin.import_playbook: ../expect.yml
  vars:
    expected: {driver: "^580\\.", containerd: " v?2\\.", toolkit: "1\\.20\\."}

- name: Verify the Operator
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Ask Helm and the cluster
      ansible.builtin.command: "{{ item.command }}"
      loop:
        - {command: helm list --namespace gpu-operator, shows: "\\s2\\s.*deployed\\s+gpu-operator-v26.7.3"}
        - {command: helm get values gpu-operator --namespace gpu-operator, shows: SITE_TOKEN}
        - {command: "kubectl get node gpu1 -o jsonpath={.status.allocatable}", shows: '"nvidia.com/gpu":"2"'}
        - {command: kubectl get configmaps -A -l grafana_dashboard, shows: gpufleet-dashboard-health}
      register: answer
      changed_when: false
      failed_when: answer.stdout is not search(item.shows)

    - name: Check that 26.7 never saw containerd 1.7, and that no report holds the site's values
      vars:
        lab: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}"
        log: "{{ lookup('ansible.builtin.file', lab ~ '/logs/operator.log') }}"
      ansible.builtin.assert:
        that:
          - "'v26.3.3 on containerd://1.7' in log"
          - "'v26.7.3 on containerd://2.' in log"
          - "'v26.7.3 on containerd://1.' not in log"
          - "'not-for-reports' not in lookup('ansible.builtin.file', rollout_report_dir ~ '/report.json')"
