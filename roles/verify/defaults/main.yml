---
verify_expected: {}
