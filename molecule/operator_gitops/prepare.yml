---
- name: Install GPU Operator 26.3.3 with its defaults
  ansible.builtin.import_playbook: ../operator_defaults.yml
  vars:
    installed: 26.3.3

- name: Hand the upgrade over
  hosts: localhost
  gather_facts: false
  vars:
    lab: "{{ lookup('ansible.builtin.env', 'KUBECONFIG') | dirname }}"
    settings:
      rollout_report_dir: "{{ rollout_report_dir }}"
      rollout_operator_options: {helm: /no/such/helm}
      rollout_operator: "26.7"
  tasks:
    - name: Mark the ClusterPolicy as Argo CD does
      ansible.builtin.command:
        cmd: kubectl annotate clusterpolicy cluster-policy argocd.argoproj.io/tracking-id=gpu:nvidia.com/ClusterPolicy:/cluster-policy
      changed_when: true

    - name: Prepare the nodes
      ansible.builtin.command:
        argv: [ansible-playbook, gpufleet.rollout.upgrade, --extra-vars, "{{ settings | to_json }}"]
      register: run
      changed_when: true
      failed_when: run.rc == 0 or (run.stdout ~ run.stderr) is not search('2 upgraded.*commit version v26.7.3')

    - name: Sync the commit's CRDs, as Argo CD would
      ansible.builtin.shell:
        executable: /bin/bash
        cmd: |
          set -o pipefail
          helm show crds {{ lab | quote }}/charts/gpu-operator-v26.7.3.tgz | kubectl apply --server-side --force-conflicts -f -
      changed_when: true

    - name: Sync the rest
      ansible.builtin.command:
        argv:
          - helm
          - upgrade
          - gpu-operator
          - "{{ lab }}/charts/gpu-operator-v26.7.3.tgz"
          - --namespace=gpu-operator
          - --values={{ rollout_report_dir }}/operator-values.yaml
      changed_when: true

    - name: Wait for the Operator to want every node
      ansible.builtin.command:
        cmd: kubectl wait nodes --all --timeout=180s --for=jsonpath='{.metadata.labels.nvidia\.com/gpu-driver-upgrade-state}'=upgrade-required
      changed_when: false
