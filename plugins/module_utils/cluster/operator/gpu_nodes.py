"""Which Nodes have GPUs, which of the Operator's pods they want, and what they offer."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..client import Json, Kube, api_path
from ..dra import published_devices
from ..pods import nvidia_resources
from .names import DEPLOY, DEPLOY_LABELS, DRA_API, NODES, Mode
from .values import lookup
from .workloads import is_gpu_resource

SLICES = api_path(DRA_API, "resourceslices")
_PLUGIN_LABELS: dict[Mode, str] = {"device_plugin": f"{DEPLOY}device-plugin", "dra": f"{DEPLOY}dra-driver"}


def labels_of(node: Json) -> dict[str, str]:
    return node["metadata"].get("labels") or {}


def wants_plugin(labels: Mapping[str, str], mode: Mode) -> bool:
    """False where the plugin is paused or switched off, or the GPUs go to virtual machines."""
    return (
        labels.get(_PLUGIN_LABELS[mode], "true") == "true"
        and labels.get(f"{DEPLOY}operands") != "false"
        and not labels.get("nvidia.com/gpu.workload.config", "").startswith("vm-")
    )


def opts_out(labels: Mapping[str, str], component: str) -> bool:
    """Whether the node's labels keep the Operator's driver or toolkit away."""
    return labels.get(DEPLOY_LABELS[component]) in ("false", "pre-installed")


def allocatable_gpus(node: Json) -> dict[str, int]:
    counts = nvidia_resources(lookup(node, "status.allocatable"))
    return {name: count for name, count in counts.items() if count and is_gpu_resource(name)}


def gpu_nodes(kube: Kube, known: Collection[str]) -> dict[str, Json]:
    return {
        node["metadata"]["name"]: node
        for node in kube.list(NODES)
        if node["metadata"]["name"] in known or labels_of(node).get("nvidia.com/gpu.present") == "true"
    }


def serving(kube: Kube, nodes: Mapping[str, Json], mode: Mode) -> set[str]:
    """The nodes that offer GPUs in that mode."""
    if mode == "device_plugin":
        return {name for name, node in nodes.items() if allocatable_gpus(node)}
    return {name for name, devices in published_devices(kube).items() if devices and name in nodes}
