---
# Shared by all scenarios. Each runs inside a lab that its lab.yml describes: see docs/testing-your-path.md.
prerun: false
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${ANSIBLE_INVENTORY}
        - --extra-vars=rollout_report_dir=${MOLECULE_EPHEMERAL_DIRECTORY}/report
scenario:
  test_sequence: [converge, idempotence, verify]
