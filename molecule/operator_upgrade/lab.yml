---
nodes: {gpu1: outdated}
