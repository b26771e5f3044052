---
nodes: {gpu1: nvswitch}
