---
# Kubernetes 1.36 renames this metric, and the alert falls silent.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: storage
  namespace: monitoring
spec:
  groups:
    - name: storage
      rules:
        - alert: VolumeOperationsFailing
          expr: rate(volume_operation_total_errors[10m]) > 0
