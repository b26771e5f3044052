---
apiVersion: v2
name: gpu-operator
description: A fake with the values and resources of NVIDIA's GPU Operator that the collection works with.
version: 0.0.0
