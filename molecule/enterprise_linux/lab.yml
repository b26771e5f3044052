---
nodes: {gpu1: el}
