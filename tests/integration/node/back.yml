---
- name: Roll one node back with plain module calls
  hosts: gpu1
  gather_facts: false
  tasks:
    - name: Restore
      gpufleet.rollout.node_journal: {state: restoring}
      register: opened
    - name: Bring the node back
      ansible.builtin.import_tasks: return_to_service.yml
      vars:
        expected: "{{ opened.journal.before }}"
    - name: Close the journal
      gpufleet.rollout.node_journal: {state: restored}
