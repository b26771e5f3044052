"""Reading Kubernetes objects, and the names that NVIDIA/gpu-operator gives its own."""

from __future__ import annotations

from typing import Any

Json = dict[str, Any]

DEPLOY = "nvidia.com/gpu.deploy."
AUTO_UPGRADE = "nvidia.com/gpu-driver-upgrade-enabled"
DIGEST = "DRIVER_CONFIG_DIGEST"
DRIVER = "nvidia-driver-daemonset"
TOOLKIT = "nvidia-container-toolkit-daemonset"
PLUGIN = "nvidia-device-plugin-daemonset"
MIG_MANAGER = "nvidia-mig-manager"
VALIDATOR = "nvidia-operator-validator"
DRA_PLUGIN = "nvidia-dra-driver-kubelet-plugin"
DRA_VALIDATOR = "nvidia-dra-validator"


def name(item: Json) -> str:
    return str(item["metadata"]["name"])


def uid(item: Json) -> str:
    return str(item["metadata"]["uid"])


def labels(item: Json) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def annotations(item: Json) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def app(pod: Json) -> str:
    return labels(pod).get("app", "")


def owner_kind(pod: Json) -> str:
    return next((owner["kind"] for owner in pod["metadata"].get("ownerReferences", ()) if owner.get("controller")), "")


def is_ending(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def is_ready(item: Json) -> bool:
    return any(c["type"] == "Ready" and c["status"] == "True" for c in item["status"].get("conditions", ()))


def is_cordoned(node: Json) -> bool:
    return bool(node["spec"].get("unschedulable"))


def env(pod: Json, among: str = "containers") -> dict[str, str]:
    """The variables of the first container, of a pod or of a pod template."""
    return {item["name"]: item.get("value", "") for item in pod["spec"].get(among, [{}])[0].get("env", ())}


def uses_gpu(pod: Json) -> bool:
    """As gpuPodSpecFilter in cmd/gpu-operator/main.go, without its look at claims."""
    resources = [container.get("resources", {}) for container in pod["spec"]["containers"]]
    wanted = [key for item in resources for side in ("limits", "requests") for key in item.get(side, ())]
    is_alive = pod["status"]["phase"] in ("Running", "Pending")
    return is_alive and any(key.startswith(("nvidia.com/gpu", "nvidia.com/mig-")) for key in wanted)


def pod_path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name(pod)}"
