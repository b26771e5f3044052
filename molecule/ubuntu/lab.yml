---
nodes: {gpu1: ubuntu, gpu2: ubuntu-canonical}
cluster: false
