---
- name: Make the cluster look like Deckhouse's
  hosts: localhost
  gather_facts: false
  vars:
    node_group:
      apiVersion: deckhouse.io/v1
      kind: NodeGroup
      metadata: {name: gpu}
      spec:
        nodeType: Static
        gpu: {sharing: MIG}
  tasks:
    - name: Add the CRDs, a NodeGroup and its node
      ansible.builtin.command:
        cmd: "{{ item }}"
        stdin: "{{ node_group | to_json }}"
        chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      loop:
        - python -m tests.lab.operator define deckhouse
        - kubectl apply --filename -
        - kubectl label node gpu1 node.deckhouse.io/group=gpu
      changed_when: true
