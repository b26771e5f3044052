---
# A service that must keep two of its three pods, and one that holds a GPU.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 2
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: web
          image: registry.example.test/busybox:1
          command: [sh, -c, "trap exit TERM; httpd -f -p 8080 -h /etc & wait"]
          readinessProbe:
            httpGet: {path: /hostname, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 10
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 2
  selector:
    matchLabels: {app: web}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: inference}
spec:
  replicas: 1
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 2
      containers:
        - name: inference
          image: registry.example.test/busybox:1
          command: [sh, -ec, "trap exit TERM; nvidia-smi -L; sleep 9999999 & wait"]
          resources:
            limits: {nvidia.com/gpu: 1}
