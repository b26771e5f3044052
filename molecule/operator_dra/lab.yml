---
nodes: {gpu1: current}
