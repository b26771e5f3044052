---
- name: "{{ _journal_titles[journal_state] }}"
  gpufleet.rollout.node_journal:
    state: "{{ journal_state }}"
    target: "{{ journal_target | default(omit, true) }}"
    only_target: "{{ journal_only_target }}"
    maintenance: "{{ journal_maintenance | default(omit, true) }}"
    rollout: "{{ journal_rollout | default(omit, true) }}"
    failure: "{{ journal_failure | default(omit, true) }}"
    repositories: "{{ _journal_settings.repositories }}"
    keep: "{{ _journal_settings.keep_backups }}"
  register: journal_result
