---
# R535, containerd 1.7, toolkit 1.17 and no CDI, to R580, containerd 2.x, toolkit 1.20 and CDI.
scenario:
  name: r535_to_r580
