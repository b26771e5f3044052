---
# Settings of the GPU Operator that stop working in the release `since`. `when` and `error_if` are JMESPath over what
# the
# site has set, in the shape of the chart's values; a key that it leaves to the chart is null. There, `env` is a
# dictionary, `uses_cdi` says that CDI will be on, and `chart_runtime` that the Operator's toolkit sets the runtime up
# for CDI. module_utils/cluster/scan/overrides.py lists the keys that are read.
- id: gpu-operator-device-list-strategy
  since: "25.10"
  when: >-
    chart_runtime && devicePlugin.enabled != `false`
    && devicePlugin.env.DEVICE_LIST_STRATEGY && !contains(devicePlugin.env.DEVICE_LIST_STRATEGY, 'cdi-')
    && (toolkit.env.NVIDIA_CONTAINER_RUNTIME_MODE || 'cdi') == 'cdi'
  error_if: toolkit.env.NVIDIA_RUNTIME_SET_AS_DEFAULT != 'true'
  message: >-
    devicePlugin.env sets DEVICE_LIST_STRATEGY without a CDI strategy. GPU Operator 25.10 turns CDI on and no longer
    makes nvidia the default runtime, and this override wins over the Operator's own value. Pods that ask for a GPU
    then cannot use it.
  fix: "Remove DEVICE_LIST_STRATEGY from devicePlugin.env, or keep the old behaviour with cdi.enabled: false."
  source: cdi.rst

- id: gpu-operator-toolkit-env
  since: "25.10"
  when: >-
    chart_runtime && toolkit.env.CONTAINERD_SET_AS_DEFAULT == 'true'
    && toolkit.env.NVIDIA_RUNTIME_SET_AS_DEFAULT == null
  message: >-
    toolkit.env sets CONTAINERD_SET_AS_DEFAULT. GPU Operator 25.10 sets NVIDIA_RUNTIME_SET_AS_DEFAULT to false, which
    the toolkit reads first, so nvidia is no longer the default runtime.
  fix: Set NVIDIA_RUNTIME_SET_AS_DEFAULT to "true" instead, or remove it if no pod needs that default.
  source: cdi.rst

- id: gpu-operator-toolkit-env
  since: "25.10"
  when: chart_runtime && toolkit.env.CDI_ENABLED == 'false'
  message: >-
    toolkit.env sets CDI_ENABLED to false. From GPU Operator 25.10 the runtime and the device plugin use CDI all the
    same, and the toolkit does not prepare the node for it.
  fix: "Remove CDI_ENABLED from toolkit.env. To stay without CDI, set cdi.enabled: false."
  source: cdi.rst

- id: gpu-operator-toolkit-env
  since: "25.10"
  when: >-
    toolkit.enabled != `false` && toolkit.env.RUNTIME_CONFIG != null
    && [toolkit.env.CONTAINERD_CONFIG, toolkit.env.CRIO_CONFIG, toolkit.env.DOCKER_CONFIG] == [null, null, null]
  message: >-
    toolkit.env sets RUNTIME_CONFIG, which earlier Operators overwrite. GPU Operator 25.10 takes it for the path of the
    runtime's config file on the host.
  fix: Remove it, unless it is that path.
  source: release-notes.rst

- id: gpu-operator-toolkit-env
  since: "25.10"
  when: >-
    toolkit.enabled != `false` && !(cdi.nriPluginEnabled)
    && contains(toolkit.env.CONTAINERD_CONFIG || '', '/microk8s/') && toolkit.env.RUNTIME_CONFIG_SOURCE == null
  message: >-
    toolkit.env points CONTAINERD_CONFIG at MicroK8s. From GPU Operator 25.10 the toolkit writes a drop-in file, and
    needs to be told where the present config is.
  fix: Add RUNTIME_CONFIG_SOURCE with the value file=/var/snap/microk8s/current/args/containerd.toml.
  source: getting-started.rst

- id: gpu-operator-toolkit-pinned
  since: "25.10"
  when: chart_runtime && older(toolkit.version, '1.18') && !older(devicePlugin.version, '0.18')
  message: >-
    toolkit.version pins a toolkit older than 1.18. From GPU Operator 25.10 the device plugin's CDI spec calls the hook
    disable-device-node-modification, which that toolkit lacks, so GPU containers do not start.
  fix: Raise toolkit.version to 1.18 or later with the upgrade, or remove it.
  source: release-notes.rst

- id: gpu-operator-image-moved
  since: "25.10"
  when: >-
    validator.image == 'gpu-operator-validator' || ends_with(validator.repository || '', '/cloud-native')
    || older(validator.version, '25.10')
  # No such tag is published, and every operand waits for the validator.
  error_if: validator.image == 'gpu-operator-validator' && validator.version == null
  message: >-
    validator.repository, image or version still names the separate validator image. From GPU Operator 25.10 the
    validator is in the Operator's own image, nvcr.io/nvidia/gpu-operator, and the other operands wait for it.
  fix: Remove these values, or point them at your mirror of the Operator's image.
  source: release-notes.rst

- id: gpu-operator-image-moved
  since: "25.10"
  when: >-
    nodeStatusExporter.enabled && (nodeStatusExporter.image == 'gpu-operator-validator'
    || ends_with(nodeStatusExporter.repository || '', '/cloud-native') || older(nodeStatusExporter.version, '25.10'))
  message: >-
    nodeStatusExporter.repository, image or version still names the separate validator image. From GPU Operator 25.10
    it runs from nvcr.io/nvidia/gpu-operator.
  fix: Remove these values, or point them at your mirror of the Operator's image.
  source: release-notes.rst

- id: gpu-operator-image-moved
  since: "26.3"
  when: >-
    sandboxWorkloads.enabled && vfioManager.enabled != `false` && (vfioManager.image == 'cuda'
    || vfioManager.repository == 'nvcr.io/nvidia' || contains(vfioManager.version || '', '-base-'))
  message: >-
    vfioManager.repository, image or version still names the CUDA image. From GPU Operator 26.3 the VFIO manager runs
    vfio-manage, which is in nvcr.io/nvidia/cloud-native/k8s-driver-manager.
  fix: Remove these values, or point them at your mirror of that image.
  source: release-notes.rst

- id: gpu-operator-value-removed
  since: "25.10"
  when: uses_cdi && cdi.default != null
  message: cdi.default is set, and GPU Operator 25.10 ignores it. Wherever CDI is on, every GPU container uses it.
  fix: "Remove cdi.default. To stay without CDI, set cdi.enabled: false."
  source: release-notes.rst

- id: gpu-operator-value-removed
  since: "26.3"
  when: operator.initContainer.repository || operator.initContainer.image || operator.initContainer.version
  severity: info
  message: operator.initContainer is set, and GPU Operator 26.3 no longer uses that image.
  fix: Remove operator.initContainer.
  source: release-notes.rst

- id: gpu-operator-value-removed
  since: "26.3"
  when: sandboxWorkloads.enabled && kataManager.enabled && !(kataManager.image && kataManager.version)
  message: kataManager.enabled is true, and the chart of GPU Operator 26.3 has no image for the Kata manager.
  fix: Install Kata with kata-deploy, and remove kataManager.
  source: deploy-kata-containers.rst

- id: gpu-operator-value-removed
  since: "26.7"
  when: sandboxWorkloads.enabled && kataManager.enabled
  message: kataManager.enabled is true, and GPU Operator 26.7 never runs the Kata manager.
  fix: Install Kata with kata-deploy, and remove kataManager.
  source: deploy-kata-containers.rst

- id: gpu-operator-mig-config-fixed
  since: "26.3"
  when: migManager.enabled != `false` && migManager.config.name == 'default-mig-parted-config'
  message: >-
    migManager.config.name is default-mig-parted-config. GPU Operator 26.3 takes any name for a custom config, and then
    does not find each node's MIG layouts itself.
  fix: Remove migManager.config.name.
  source: gpu-operator-mig.rst

- id: gpu-operator-plugin-config-empty
  since: "26.7"
  when: devicePlugin.config.create && !(devicePlugin.config.name && devicePlugin.config.data)
  message: >-
    devicePlugin.config.create is true with no name or no data, which the chart of GPU Operator 26.7 refuses to render.
  fix: "Give both devicePlugin.config.name and data, or set create: false."
  source: gpu-sharing.rst
