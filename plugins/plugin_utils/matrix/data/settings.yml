---
# docs/matrix.md describes every field of the files in this directory.
settings:
  # The date of the newest source. It is the default `checked` of an overlay's new entries.
  checked: 2026-11-17
  # How long before an end of life the warning starts.
  warn_days: 90
  # How long after its `checked` date an entry counts as old.
  stale_days: 180
  # The first driver branch on which open kernel modules are the default.
  open_modules_from: "560"
