---
# Time-slicing on one node with no drain, and MIG on the other with a drain and a reboot.
scenario:
  name: operator_sharing
  test_sequence: [prepare, converge, idempotence, verify]
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${ANSIBLE_INVENTORY}
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
        - --extra-vars=rollout_report_dir=${MOLECULE_EPHEMERAL_DIRECTORY}/report
