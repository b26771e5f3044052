---
# One GPU pod on each of two nodes. Its emptyDir would make the Operator's own upgrade fail.
apiVersion: apps/v1
kind: Deployment
metadata: {name: training}
spec:
  replicas: 2
  selector:
    matchLabels: {app: training}
  template:
    metadata:
      labels: {app: training}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 2
      volumes: [{name: shm, emptyDir: {medium: Memory}}]
      containers:
        - name: training
          image: registry.example.test/busybox:1
          command: [sh, -ec, "trap exit TERM; nvidia-smi -L; sleep 9999999 & wait"]
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
          resources:
            limits: {nvidia.com/gpu: 2}
