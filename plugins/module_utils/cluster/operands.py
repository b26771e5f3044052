"""The GPU Operator's pods on a node. A drain leaves them, but each runs only while a node label says "true"."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from .pods import Pod

_LABEL = "nvidia.com/gpu.deploy."
# The Operator's own value. It leaves a label with this value alone, while it would put a deleted one back.
PAUSED = "paused-for-driver-upgrade"

# Paused before the evictions.
CLIENTS = tuple(
    _LABEL + operand
    for operand in (
        "client",
        "container-toolkit",
        "dcgm",
        "dcgm-dra",
        "dcgm-exporter",
        "dcgm-exporter-dra",
        "device-plugin",
        "dra-validator",
        "gpu-feature-discovery",
        "mig-manager",
        "nvsm",
        "operator-validator",
        "sandbox-device-plugin",
        "sandbox-validator",
        "vgpu-device-manager",
    )
)
# Paused last and restored first: without it a pod that holds a claim can neither end nor start.
DRA_DRIVER = (_LABEL + "dra-driver",)
# These offer the node's GPUs to the scheduler.
PLUGINS = (_LABEL + "device-plugin", *DRA_DRIVER)


def labelled(labels: Mapping[str, str], operands: Iterable[str], value: str) -> list[str]:
    return [label for label in operands if labels.get(label) == value]


def pods_of(operands: Collection[str], pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.stays and any(key in operands for key in pod.spec.get("nodeSelector", ()))]


def serving(operands: Iterable[str], pods: Collection[Pod]) -> list[str]:
    return [label for label in operands if any(pod.ready and not pod.terminating for pod in pods_of([label], pods))]
