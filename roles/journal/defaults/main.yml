---
journal_target: {}
journal_failure: ""
