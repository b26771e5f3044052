"""The labels, paths and object names that we share with the GPU Operator, and our own."""

from __future__ import annotations

from typing import Literal

Mode = Literal["device_plugin", "dra"]

CHART = "gpu-operator"
REPOSITORY = "https://helm.ngc.nvidia.com/nvidia"
RESOURCE_PATHS: dict[Mode, str] = {
    "device_plugin": "/apis/nvidia.com/v1/clusterpolicies",
    "dra": "/apis/nvidia.com/v1alpha1/gpuclusters",
}
DRIVERS = "/apis/nvidia.com/v1alpha1/nvidiadrivers"
NODES = "/api/v1/nodes"
DRA_API = "resource.k8s.io/v1"

DEPLOY = "nvidia.com/gpu.deploy."
DEPLOY_LABELS = {"driver": f"{DEPLOY}driver", "toolkit": f"{DEPLOY}container-toolkit"}
PLUGIN_CONFIG_LABEL = "nvidia.com/device-plugin.config"
MIG_CONFIG_LABEL = "nvidia.com/mig.config"
MIG_STATE_LABEL = "nvidia.com/mig.config.state"
MIG_OFF = "all-disabled"
DEFAULT_MIG_CONFIG_MAP = "default-mig-parted-config"
MIG_CONFIG_NAME = "migManager.config.name"
MIG_FILE = "config.yaml"
NODE_GROUP_LABEL = "node.deckhouse.io/group"

# Starts the name of every ConfigMap, device plugin config and MIG layout that we make.
NAME_PREFIX = "gpufleet-"
PLUGIN_CONFIG_MAP = "gpufleet-device-plugin"
MIG_CONFIG_MAP = "gpufleet-mig-layouts"
PART_LABEL = "rollout.gpufleet.io/part"
VALUES_DIGEST = "rollout.gpufleet.io/values-digest"
# While a MIG change is unconfirmed, these hold the node's two labels from before it.
EARLIER_MIG_CONFIG = "rollout.gpufleet.io/earlier-mig-config"
EARLIER_PLUGIN_CONFIG = "rollout.gpufleet.io/earlier-plugin-config"
MODE_CHANGE_TAINT = "rollout.gpufleet.io/mode-change"


def other_mode(mode: Mode) -> Mode:
    return "device_plugin" if mode == "dra" else "dra"


def mode_settings(mode: Mode) -> dict[str, bool]:
    return {"clusterPolicy.deployCR": mode == "device_plugin", "gpuCluster.deployCR": mode == "dra"}
