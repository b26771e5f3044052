---
nodes: {gpu1: outdated, gpu2: current, gpu3: current}
workloads: true
