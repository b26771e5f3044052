---
journal_target: {}
journal_failure: ""
journal_rollout: ""
journal_only_target: false
journal_maintenance: ""
