---
verify_expected: {}
verify_waived: []
verify_baseline: false
