---
_journal_settings: "{{ lookup('gpufleet.rollout.settings') }}"
_journal_titles:
  planned: Record that a rollout has begun
  staged: Save the rollback packages
  changing: Record that changes begin
  done: Record that the changes are verified
  restoring: Restore the recorded packages and files
  restored: Record that the earlier state is verified
