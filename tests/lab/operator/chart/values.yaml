---
# Packaging fills in each release's own component versions.
cdi: {enabled: true, nriPluginEnabled: false}
mig: {strategy: single}
driver:
  enabled: true
  version: ""
  env: []
  nvidiaDriverCRD: {enabled: false}
toolkit: {enabled: true, version: "", env: []}
devicePlugin:
  enabled: true
  version: ""
  env: []
  config: {create: false, name: "", default: "", data: {}}
migManager:
  enabled: true
  config: {create: false, name: "", default: all-disabled, data: {}}
dcgmExporter:
  enabled: true
  serviceMonitor: {enabled: false}
gds: {enabled: false}
clusterPolicy: {deployCR: true}
gpuCluster: {deployCR: false}
draDriver: {version: v0.5.0}
