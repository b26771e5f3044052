"""The health of a node's GPUs and links: reading it, keeping a baseline of it, and comparing the two."""
