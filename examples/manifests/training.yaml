---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
  namespace: training
spec:
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      securityContext:
        seLinuxOptions: {level: "s0:c10,c20"}
      containers:
        - name: trainer
          image: registry.example.com/trainer:4.2
          volumeMounts:
            - {name: checkpoints, mountPath: /checkpoints}
            - {name: recipes, mountPath: /recipes}
      volumes:
        - name: checkpoints
          persistentVolumeClaim: {claimName: checkpoints}
        # Cannot be mounted from Kubernetes 1.36.
        - name: recipes
          gitRepo: {repository: "https://git.example.com/recipes.git"}
---
# Wants no label on the trainer's volume. From 1.37 the two cannot start on the same node.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
  namespace: training
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: backup
              image: registry.example.com/backup:1.8
              securityContext: {privileged: true}
              volumeMounts:
                - {name: checkpoints, mountPath: /checkpoints, readOnly: true}
          volumes:
            - name: checkpoints
              persistentVolumeClaim: {claimName: checkpoints}
