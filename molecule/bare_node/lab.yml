---
nodes: {gpu1: bare}
cluster: false
