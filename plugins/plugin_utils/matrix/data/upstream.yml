---
# tools/refresh_matrix.py writes this file from upstream's feeds. Make your own changes in the other files.
upstream: {}
