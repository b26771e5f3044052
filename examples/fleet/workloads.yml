---
# What the cluster audit read for snapshot.json. The loader and the server share a claim under different SELinux levels.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: block.csi.example.com}
spec: {seLinuxMount: true}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: block.csi.example.com
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: models, namespace: serving}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: fast
  resources: {requests: {storage: 500Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ranker, namespace: serving}
spec:
  replicas: 2
  selector: {matchLabels: {app: ranker}}
  template:
    metadata: {labels: {app: ranker}}
    spec:
      securityContext: {seLinuxOptions: {level: "s0:c10,c20"}}
      containers:
        - name: server
          image: registry.example.com/serving/ranker:4.2
          resources: {limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: models, mountPath: /models}]
      volumes: [{name: models, persistentVolumeClaim: {claimName: models}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: model-loader, namespace: serving}
spec:
  schedule: 0 3 * * *
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          securityContext: {seLinuxOptions: {level: "s0:c11,c21"}}
          containers:
            - name: loader
              image: registry.example.com/serving/loader:1.8
              volumeMounts: [{name: models, mountPath: /models}]
          volumes: [{name: models, persistentVolumeClaim: {claimName: models}}]
