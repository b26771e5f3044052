---
nodes: {gpu1: operator, gpu2: operator}
