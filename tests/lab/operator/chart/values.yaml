---
# The names and defaults are those of NVIDIA's chart. releases.py fills in what differs between releases.
cdi: {enabled: true, nriPluginEnabled: false}
mig: {strategy: single}
operator: {repository: nvcr.io/nvidia, image: gpu-operator}
validator: {repository: nvcr.io/nvidia, image: gpu-operator, env: []}
daemonsets:
  labels: {}
  annotations: {}
  priorityClassName: system-node-critical
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  updateStrategy: RollingUpdate
  rollingUpdate: {maxUnavailable: "1"}
driver:
  enabled: true
  repository: nvcr.io/nvidia
  image: driver
  version: ""
  env: []
  nvidiaDriverCRD: {enabled: false}
  manager: {repository: nvcr.io/nvidia/cloud-native, image: k8s-driver-manager, version: "", env: []}
  upgradePolicy:
    autoUpgrade: true
    maxParallelUpgrades: 1
    maxUnavailable: 25%
    waitForCompletion: {timeoutSeconds: 0, podSelector: ""}
    gpuPodDeletion: {force: false, timeoutSeconds: 300, deleteEmptyDir: false}
    drain: {enable: false, force: false, podSelector: "", timeoutSeconds: 300, deleteEmptyDir: false}
toolkit: {enabled: true, repository: nvcr.io/nvidia/k8s, image: container-toolkit, version: "", env: []}
devicePlugin:
  enabled: true
  repository: nvcr.io/nvidia
  image: k8s-device-plugin
  version: ""
  env: []
  config: {create: false, name: "", default: "", data: {}}
migManager:
  enabled: true
  repository: nvcr.io/nvidia/cloud-native
  image: k8s-mig-manager
  version: ""
  config: {create: false, name: "", default: all-disabled, data: {}}
dcgmExporter:
  enabled: true
  serviceMonitor: {enabled: false}
gds: {enabled: false}
clusterPolicy: {deployCR: true}
gpuCluster: {deployCR: false}
draDriver: {repository: nvcr.io/nvidia, image: dra-driver-nvidia-gpu, version: v0.5.0}
