---
- name: Verify the sharing
  hosts: gpu_nodes
  gather_facts: false
  vars:
    offers:
      gpu1: {nvidia.com/gpu: "8"}
      gpu2: {nvidia.com/gpu: "1", nvidia.com/mig-1g.10gb: "3", nvidia.com/mig-4g.40gb: "1"}
    is_partitioned: "{{ 'partitioned' in group_names }}"
  tasks:
    - name: Ask the node's binaries
      ansible.builtin.command: "{{ item.command }}"
      loop:
        - {command: nvidia-smi -L, shows: MIG 4g.40gb}
        - {command: nvidia-ctk cdi list, shows: "nvidia.com/gpu=0:3"}
      register: answer
      changed_when: false
      failed_when: (item.shows in answer.stdout) != is_partitioned

    - name: Ask the cluster
      ansible.builtin.command: "kubectl {{ item }}"
      loop:
        - rollout status deployment/{{ inventory_hostname }} --timeout=120s
        - get node {{ inventory_hostname }} --output=json
        - get events --field-selector=involvedObject.name={{ inventory_hostname }},involvedObject.kind=Node
      delegate_to: localhost
      changed_when: false
      register: cluster

    - name: Check the resources, and that only the MIG change took a drain and a reboot
      vars:
        node: "{{ cluster.results[1].stdout | from_json }}"
      ansible.builtin.assert:
        that:
          - >-
            node.status.allocatable | dict2items | selectattr('key', 'match', 'nvidia.com/') | items2dict
            == offers[inventory_hostname]
          - node.spec.unschedulable is not defined
          - ('RolloutReleased' in cluster.results[2].stdout) == is_partitioned
          - ('Rebooted' in cluster.results[2].stdout) == is_partitioned
