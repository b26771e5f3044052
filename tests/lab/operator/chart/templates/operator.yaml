# The pod only shows a rollout. The controller runs beside the lab, and works while this Deployment is available.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-operator
  labels:
    app.kubernetes.io/component: gpu-operator
    app.kubernetes.io/version: {{ .Chart.AppVersion }}
spec:
  selector:
    matchLabels: {app: gpu-operator}
  template:
    metadata:
      labels:
        app: gpu-operator
        app.kubernetes.io/component: gpu-operator
        app.kubernetes.io/version: {{ .Chart.AppVersion }}
        nvidia.com/gpu-driver-upgrade-drain.skip: "true"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      # It stands for a pod on a control-plane node, of which the lab has none.
      tolerations:
        - {key: node.kubernetes.io/unschedulable, operator: Exists}
        - {key: rollout.gpufleet.io/mode-change, operator: Exists}
      containers:
        - name: gpu-operator
          image: {{ .Values.operator.repository }}/{{ .Values.operator.image }}:{{ .Values.operator.version | default .Chart.AppVersion }}
          command: [sh, -c, "trap exit TERM; sleep 9999999 & wait"]
