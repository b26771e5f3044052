---
- name: Verify Deckhouse's objects
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read them
      ansible.builtin.command: "kubectl get {{ item.name }} --output=jsonpath={.spec}"
      loop:
        - name: nodegroup/gpu
          spec:
            nodeType: Static
            gpu: {sharing: TimeSlicing, timeSlicing: {partitionCount: 3}}
        - name: moduleconfig/gpu
          spec: {enabled: true, version: 1, settings: {dra: {enabled: true}}}
      register: found
      changed_when: false
      failed_when: found.stdout | from_json != item.spec

    - name: Look for a Helm release
      ansible.builtin.command: helm list --all-namespaces --short
      register: releases
      changed_when: false
      failed_when: releases.rc != 0 or releases.stdout != ''
