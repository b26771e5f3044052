---
nodes: {gpu1: current, gpu2: current}
