---
# A change of branch, across the renaming of the packages at R590.
scenario:
  name: r580_to_r595
