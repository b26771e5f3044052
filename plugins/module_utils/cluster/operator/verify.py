"""Whether the Operator works. Its own `ready` is also set with no GPU node, and lags behind a change."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import RolloutError
from ...phrases import some
from ..client import Json, Kube, api_path
from ..pods import is_ready
from .facts import SETTINGS, live_setting
from .gpu_nodes import gpu_nodes, labels_of, serving, wants_plugin
from .installed import operator_resources
from .names import Mode
from .values import lookup
from .waiting import Pending, wait_until_none

_OWNERS = ("ClusterPolicy", "GPUCluster", "NVIDIADriver")
# Each mode's core DaemonSets, and the section of its resource that gives their version.
_CORE: dict[Mode, dict[str, str]] = {
    "device_plugin": {"nvidia-device-plugin-daemonset": "devicePlugin", "nvidia-operator-validator": "validator"},
    "dra": {"nvidia-dra-driver-kubelet-plugin": "draDriver"},
}
_DOWN_TAINTS = {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}
# Outweighs any number of pods, so that leaving this stage counts as progress.
_NOT_STARTED = 10**9


@dataclass(frozen=True)
class Goal:
    namespace: str
    mode: Mode
    nodes: Collection[str]  # known to have GPUs, with or without the Operator's label
    excused: Collection[str] = ()  # offered none before the change


def operands(kube: Kube, namespace: str) -> list[Json]:
    daemon_sets = kube.list(api_path("apps/v1", "daemonsets", namespace))
    return [d for d in daemon_sets if any(o["kind"] in _OWNERS for o in d["metadata"].get("ownerReferences") or [])]


def not_serving(kube: Kube, known: Collection[str], mode: Mode) -> set[str]:
    """Nodes that a change cannot be blamed for. Where none works, the change has to prove itself on all."""
    nodes = gpu_nodes(kube, known)
    working = serving(kube, nodes, mode)
    return nodes.keys() - working if working else set()


def read_back(kube: Kube, mode: Mode, settings: Mapping[str, Any]) -> None:
    """An outdated CRD or a webhook drops fields without a word."""
    resource = operator_resources(kube).get(mode)
    if resource is None:
        raise RolloutError("The chart made no ClusterPolicy or GPUCluster.", "Check the release's deployCR values.")
    elsewhere = {"driver.version"} if live_setting(resource, "driver.nvidiaDriverCRD.enabled") else set()
    for key in (settings.keys() & SETTINGS) - elsewhere if mode == "device_plugin" else ():
        if live_setting(resource, key) != settings[key]:
            raise RolloutError(
                f"The ClusterPolicy did not take {key}: {settings[key]}.",
                "Look for a webhook or another controller that changes it.",
            )


def wait_for_stack(kube: Kube, goal: Goal, timeout: float) -> None:
    fix = f"See `kubectl --namespace {goal.namespace} get pods` and the Operator's log."
    wait_until_none(lambda: _unfinished(kube, goal), timeout, "the GPU Operator", fix)


def _unfinished(kube: Kube, goal: Goal) -> list[Pending]:
    deployments = kube.list(
        api_path("apps/v1", "deployments", goal.namespace), label_selector="app.kubernetes.io/component=gpu-operator"
    )
    for deployment in deployments:
        if not _is_rolled_out(deployment):
            return [Pending(f"Deployment {deployment['metadata']['name']} has not rolled out", 2 * _NOT_STARTED)]
    resource = operator_resources(kube).get(goal.mode)
    nodes = gpu_nodes(kube, goal.nodes)
    if resource is None or not nodes:
        return [Pending("it has found no GPU node" if resource else "its resource is missing", _NOT_STARTED)]
    daemon_sets = operands(kube, goal.namespace)
    outdated = _outdated(resource, goal.mode, daemon_sets)
    if outdated:
        return [Pending(f"it has not made or updated DaemonSet {some(outdated)} ({_state(resource)})", _NOT_STARTED)]
    able = {name for name, node in nodes.items() if is_ready(node) and wants_plugin(labels_of(node), goal.mode)}
    required = able - set(goal.excused)
    if not required:
        return [Pending("no GPU node is Ready and runs its operands", _NOT_STARTED)]
    spare = [node for name, node in nodes.items() if name not in required]
    upgrades_driver = lookup(resource, "spec.driver.upgradePolicy.autoUpgrade") is not False
    pending = [
        Pending(f"DaemonSet {item['metadata']['name']} lacks {lacking} pods that are updated and ready", lacking)
        for item in daemon_sets
        if (lacking := _lacking_pods(item, upgrades_driver)) > sum(_is_due(item, node) for node in spare)
    ]
    if pending and (down := sorted(name for name, node in nodes.items() if not is_ready(node))):
        what = f"{some(down)} not Ready, which can use up the value daemonsets.rollingUpdate.maxUnavailable"
        pending.append(Pending(what, 0))
    if idle := sorted(required - serving(kube, nodes, goal.mode)):
        what = "ResourceSlices" if goal.mode == "dra" else "allocatable GPUs"
        pending.append(Pending(f"no {what} on {some(idle)}", len(idle)))
    # One node that is down keeps the Operator at notReady.
    if not spare and _state(resource) != "ready, Reconciled":
        pending.append(Pending(f"its {resource['kind']} is {_state(resource)}"))
    return pending


def _state(resource: Json) -> str:
    conditions = lookup(resource, "status.conditions") or []
    reasons = [item.get("reason", "") for item in conditions if item["status"] == "True"]
    return ", ".join([lookup(resource, "status.state") or "without a status", *reasons])


def _is_observed(item: Json) -> bool:
    return bool((lookup(item, "status.observedGeneration") or 0) >= item["metadata"]["generation"])


def _is_rolled_out(deployment: Json) -> bool:
    status, wanted = deployment.get("status") or {}, deployment["spec"].get("replicas", 1)
    counts = (status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas"))
    return _is_observed(deployment) and all(count == wanted for count in counts)


def _outdated(resource: Json, mode: Mode, daemon_sets: list[Json]) -> list[str]:
    """The resource records no observed generation, so the DaemonSets have to show that the Operator has seen it."""
    present = {item["metadata"]["name"]: item for item in daemon_sets if _is_observed(item)}
    outdated = [item["metadata"]["name"] for item in daemon_sets if not _is_observed(item)]
    for name, section in _CORE[mode].items():
        wanted = resource["spec"].get(section) or {}
        if wanted.get("enabled") is False or name in outdated:
            continue
        pod = lookup(present.get(name), "spec.template.spec") or {}
        has_image = any(item["image"].endswith(wanted.get("version", "")) for item in pod.get("containers") or [])
        config = lookup(wanted, "config.name")
        has_config = not config or any(lookup(item, "configMap.name") == config for item in pod.get("volumes") or [])
        if not (has_image and has_config):
            outdated.append(name)
    return outdated


def _is_due(daemon_set: Json, node: Json) -> bool:
    """Whether the DaemonSet counts the node. One that it does not count excuses no pod on another."""
    pod = lookup(daemon_set, "spec.template.spec") or {}
    tolerated = {item.get("key") or "" for item in pod.get("tolerations") or [] if item.get("effect") != "NoExecute"}
    taints = {item["key"] for item in lookup(node, "spec.taints") or [] if item["effect"] == "NoSchedule"}
    is_barred = "" not in tolerated and bool((taints & _DOWN_TAINTS) - tolerated)
    return not is_barred and (pod.get("nodeSelector") or {}).items() <= labels_of(node).items()


def _lacking_pods(daemon_set: Json, upgrades_driver: bool) -> int:
    status = daemon_set.get("status") or {}
    good = status.get("numberAvailable", 0)
    # With OnDelete, only the Operator's driver upgrade replaces pods.
    is_driver = "driver" in daemon_set["metadata"]["name"]
    if lookup(daemon_set, "spec.updateStrategy.type") != "OnDelete" or (is_driver and upgrades_driver):
        good = min(good, status.get("updatedNumberScheduled", 0))
    return int(status.get("desiredNumberScheduled", 0) - good)
