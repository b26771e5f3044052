---
# A rule gives its finding when every condition under `when` holds and no key under `absent` is in the stack.
rules:
  dra-needs-newer-kubernetes:
    severity: error
    component: kubernetes
    when: {mode: dra, kubernetes: "<1.34.2"}
    message: DRA mode needs Kubernetes 1.34.2 or later, not {kubernetes}.
    fix: Upgrade Kubernetes first, or stay in device-plugin mode.
    source: https://github.com/NVIDIA/cloud-native-docs/blob/main/gpu-operator/dra-intro-install.rst
    checked: 2026-08-21

  dra-needs-newer-driver:
    severity: error
    component: driver
    when: {mode: dra, driver: "<580"}
    message: DRA mode needs driver 580 or later, not {driver}.
    fix: Upgrade the driver first, or stay in device-plugin mode.
    source: https://github.com/NVIDIA/cloud-native-docs/blob/main/gpu-operator/dra-intro-install.rst
    checked: 2026-08-21

  dra-needs-newer-gpu-operator:
    severity: error
    component: gpu_operator
    when: {mode: dra, gpu_operator: "<26.7"}
    message: DRA mode needs GPU Operator 26.7.0 or later, not {gpu_operator}.
    fix: Upgrade the GPU Operator first, or stay in device-plugin mode.
    source: https://github.com/NVIDIA/cloud-native-docs/blob/main/gpu-operator/dra-intro-install.rst
    checked: 2026-08-21

  dra-needs-newer-containerd:
    severity: error
    component: containerd
    when: {mode: dra, containerd: "<1.7"}
    message: DRA mode needs a runtime with CDI, which containerd {containerd} lacks.
    fix: Upgrade containerd first, or stay in device-plugin mode.
    source: https://github.com/NVIDIA/cloud-native-docs/blob/main/gpu-operator/dra-intro-install.rst
    checked: 2026-08-21

  dra-needs-newer-crio:
    severity: error
    component: crio
    when: {mode: dra, crio: "<1.23.2"}
    message: DRA mode needs a runtime with CDI, which CRI-O {crio} lacks.
    fix: Upgrade CRI-O first, or stay in device-plugin mode.
    verified: false
    source: https://github.com/cncf-tags/container-device-interface
    checked: 2026-08-21

  dra-experimental:
    severity: warning
    component: mode
    when: {mode: dra}
    message: DRA mode is experimental, and its GPUCluster cannot exist beside a ClusterPolicy.
    fix: Keep production on device-plugin mode.
    source: https://github.com/NVIDIA/cloud-native-docs/blob/main/gpu-operator/dra-intro-install.rst
    checked: 2026-08-21

  device-plugin-rdma-defaults:
    severity: warning
    component: device_plugin
    when: {device_plugin: ">=0.19.0, <0.19.3"}
    message: Device plugin {device_plugin} turns gds, gdrcopy and mofed on by default, which breaks RDMA and NCCL jobs.
    fix: Upgrade to device plugin 0.19.3 or GPU Operator 26.3.3.
    source: https://github.com/NVIDIA/k8s-device-plugin/blob/main/CHANGELOG.md
    checked: 2026-08-19

  gpu-operator-rdma-defaults:
    severity: warning
    component: gpu_operator
    when: {gpu_operator: ">=26.3.0, <26.3.3"}
    absent: [device_plugin]
    message: >-
      GPU Operator {gpu_operator} ships a device plugin from 0.19.0 to 0.19.2, whose gds, gdrcopy and mofed defaults
      break RDMA and NCCL jobs.
    fix: Upgrade to GPU Operator 26.3.3 or later.
    source: https://docs.nvidia.com/datacenter/cloud-native/gpu-operator/latest/release-notes.html
    checked: 2026-08-21

  gpu-operator-bundled-toolkit-cve:
    severity: warning
    component: gpu_operator
    when: {gpu_operator: "<26.3.2"}
    absent: [toolkit]
    message: The toolkit that GPU Operator {gpu_operator} installs by default has CVE-2026-24260.
    fix: Upgrade to GPU Operator 26.3.2 or later. If the nodes run another toolkit, add its version to the stack.
    source: https://github.com/NVIDIA/product-security/tree/main/2026/5850
    checked: 2026-08-18

  toolkit-too-old-for-gpu-operator:
    severity: error
    component: toolkit
    when: {gpu_operator: ">=25.10", toolkit: "<1.18", cdi: true}
    message: >-
      GPU Operator {gpu_operator} has CDI on, and its device plugin calls a hook that Container Toolkit {toolkit} lacks.
      No GPU container starts.
    fix: Run gpufleet.rollout.upgrade with rollout_toolkit set to "1.20", also if the Operator runs the toolkit.
    source: https://github.com/NVIDIA/nvidia-container-toolkit/tree/v1.18.0/cmd/nvidia-cdi-hook
    checked: 2026-08-21

  driver-mixed-mig:
    severity: error
    component: driver
    when: {driver: ">=570.124.06, <570.172.08", mig: mixed}
    message: On driver {driver}, a node with both MIG slices and whole GPUs cannot schedule pods.
    fix: Upgrade to 570.172.08, or to 580.65.06 or later.
    source: https://docs.nvidia.com/datacenter/cloud-native/gpu-operator/latest/release-notes.html
    checked: 2026-08-21

  driver-mixed-mig-reported:
    severity: warning
    component: driver
    when: {driver: "575", mig: mixed}
    message: R575 is reported to lack the fix for nodes with both MIG slices and whole GPUs, so pods may not start.
    fix: Upgrade to 580.65.06 or later.
    source: https://github.com/NVIDIA/gpu-operator/issues/1361
    checked: 2026-08-21

  cdmm-excludes-mig:
    severity: error
    component: cdmm
    when: {cdmm: true, driver: ">=580.65.06", mig: [single, mixed]}
    message: MIG does not work with CDMM (driver-managed GPU memory), which counts as on for Grace unless cdmm is false.
    fix: Load the driver with NVreg_CoherentGPUMemoryMode=numa and set cdmm to false, or do without MIG.
    source: https://docs.nvidia.com/datacenter/cloud-native/gpu-operator/latest/release-notes.html
    checked: 2026-08-21

  cdmm-excludes-gds:
    severity: error
    component: cdmm
    when: {cdmm: true, driver: ">=580.65.06", gds: true}
    message: >-
      GPUDirect Storage does not work with CDMM (driver-managed GPU memory), which counts as on for Grace unless cdmm is
      false.
    fix: Load the driver with NVreg_CoherentGPUMemoryMode=numa and set cdmm to false, or do without GPUDirect Storage.
    source: https://docs.nvidia.com/datacenter/cloud-native/gpu-operator/latest/release-notes.html
    checked: 2026-08-21

  containerd-cdi-schema:
    severity: error
    component: containerd
    when: {toolkit: ">=1.19.1", containerd: "<1.7.16"}
    message: Container Toolkit {toolkit} writes CDI schema 0.7.0, which containerd {containerd} cannot read.
    fix: Upgrade containerd to 1.7.16 or later before the toolkit.
    source: https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/release-notes.html
    checked: 2026-08-21

  crio-cdi-schema:
    severity: error
    component: crio
    when: {toolkit: ">=1.19.1", crio: "<1.30.0"}
    message: Container Toolkit {toolkit} writes CDI schema 0.7.0, which CRI-O {crio} cannot read.
    fix: Upgrade CRI-O to 1.30.0 or later before the toolkit.
    source: https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/release-notes.html
    checked: 2026-08-21

  docker-cdi-schema:
    severity: error
    component: docker
    when: {toolkit: ">=1.19.1", docker: "<26.1.0"}
    message: Container Toolkit {toolkit} writes CDI schema 0.7.0, which Docker {docker} cannot read.
    fix: Upgrade Docker to 26.1.0 or later before the toolkit.
    source: https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/release-notes.html
    checked: 2026-08-21

  podman-cdi-schema:
    severity: error
    component: podman
    when: {toolkit: ">=1.19.1", podman: "<5.1.0"}
    message: Container Toolkit {toolkit} writes CDI schema 0.7.0, which Podman {podman} cannot read.
    fix: Upgrade Podman to 5.1.0 or later before the toolkit.
    source: https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/release-notes.html
    checked: 2026-08-21

  containerd-registry-mirrors-bug:
    severity: warning
    component: containerd
    when: {containerd: ">=2.2.0, <2.2.2"}
    message: containerd {containerd} fails to load CRI when its config has inline registry mirrors.
    fix: Use 2.2.2 or later, or move the mirrors to hosts.toml files.
    source: https://github.com/containerd/containerd/issues/12612
    checked: 2026-08-21

  kubelet-needs-newer-containerd:
    severity: error
    component: containerd
    when: {kubernetes: ">=1.38", containerd: "<2.0"}
    message: From Kubernetes 1.38, as last planned, the kubelet does not work with containerd {containerd}.
    fix: Upgrade containerd to 2.x first.
    source: https://github.com/kubernetes/enhancements/pull/6087
    checked: 2026-07-24
