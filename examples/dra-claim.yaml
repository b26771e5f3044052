---
# One GPU for one pod, in DRA mode. The template gives every pod that names it a claim of its own.
#   kubectl apply -f dra-claim.yaml && kubectl logs -f gpu-claim-demo
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
---
apiVersion: v1
kind: Pod
metadata:
  name: gpu-claim-demo
spec:
  restartPolicy: Never
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: one-gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  containers:
    - name: demo
      image: ubuntu:24.04
      command: [nvidia-smi, -L]
      resources:
        claims:
          - name: gpu
