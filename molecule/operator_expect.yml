---
# Holds a cluster whose driver and toolkit are the Operator's to `expected`, without asking the collection.
- name: Verify the nodes
  hosts: gpu_nodes
  gather_facts: false
  tasks:
    - name: Ask the node's binaries
      ansible.builtin.command: "{{ item.command }}"
      loop:
        - command: chroot /run/nvidia/driver nvidia-smi --query-gpu=driver_version --format=csv,noheader
          shows: "{{ expected.driver }}"
        - {command: containerd --version, shows: "{{ expected.containerd }}"}
        - {command: ctr plugins ls, shows: "grpc.v1 +cri .* ok"}
        - {command: containerd config dump, shows: "(?s)^(?=.*/usr/local/nvidia/toolkit/)(?=.*example.test/busybox)"}
      register: answer
      changed_when: false
      failed_when: answer.rc != 0 or answer.stdout is not search(item.shows)

- name: Verify the cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Ask Helm and the cluster
      ansible.builtin.command: "{{ item.command }}"
      loop:
        - {command: kubectl rollout status deployment/training --timeout=180s, shows: successfully}
        - {command: "kubectl wait --for=jsonpath={.status.state}=ready --timeout=60s clusterpolicy --all", shows: met}
        - {command: helm list --namespace gpu-operator, shows: "deployed\\s+gpu-operator-v{{ expected.operator }}"}
        - {command: kubectl get nodes --show-labels, lacks: "SchedulingDisabled|skip|upgrade-required|paused"}
        - {command: kubectl get configmaps --namespace gpu-operator, lacks: "gpufleet-(held|unverified)"}
        - {command: kubectl get pods --namespace gpu-operator, lacks: gpufleet}
        - {command: kubectl get clusterpolicy --output=yaml, lacks: "{{ expected.lacks | default('OnDelete') }}"}
      register: answer
      changed_when: false
      failed_when: >-
        answer.rc != 0 or answer.stdout is not search(item.shows | default(''))
        or answer.stdout is search(item.lacks | default('(?!)'))

    - name: Ask the monitor
      ansible.builtin.command:
        cmd: python -m tests.lab.monitor report
        chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      register: monitor
      changed_when: false

    - name: Check that each node was emptied only by our drains, one at a time
      vars:
        seen: "{{ monitor.stdout | from_json }}"
        log: "{{ lookup('ansible.builtin.file', lookup('ansible.builtin.env', 'KUBECONFIG') | dirname ~ '/logs/operator.log') }}"
      ansible.builtin.assert:
        that:
          - seen.foreign == []
          - seen.cordons.values() | sort == expected.cordons
          - seen.most_out == 1
          - seen.gpu_pods_ended >= seen.cordons | length
          - log is not search('(evicted|cordoned) ')
          - log is not search('started \S+ \S+:v(26\.7|0\.20|1\.20)\S* on \S+ containerd://1\.')
        fail_msg: "{{ monitor.stdout }}"
