"""Verifies that the Operator works. Its own `ready` is also set with no GPU node, and lags behind a change."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import RolloutError
from ...phrases import some
from ..client import Json, Kube, api_path
from ..clock import seconds_between
from ..dra import DRA_GPU
from ..pods import is_ready
from .gpu_nodes import allocatable_gpus, gpu_nodes, labels_of, serving, wants_plugin
from .gpu_pod import GpuPod
from .installed import controllers, operator_resources
from .names import DRIVERS, Mode
from .operand_pods import image_of, is_observed, nodes_behind, operands, outdated_nodes, waits_for_delete, with_role
from .settings import SETTINGS, UPDATE_STRATEGY, live_setting
from .values import lookup
from .waiting import MORE_TIME, Pending, wait_until_none

# Each mode's core DaemonSets, and the section of its resource that gives their version.
_CORE: dict[Mode, dict[str, str]] = {
    "device_plugin": {"nvidia-device-plugin-daemonset": "devicePlugin", "nvidia-operator-validator": "validator"},
    "dra": {"nvidia-dra-driver-kubelet-plugin": "draDriver"},
}
# Outweighs any number of pods, so that leaving this stage counts as progress.
_NOT_STARTED = 10**9
_LEADER_LEASE = "53822513.nvidia.com"
# For the Operator's pass over the DaemonSets, which leaves no record.
RECONCILE_SECONDS = 20


@dataclass(frozen=True)
class Goal:
    namespace: str
    mode: Mode
    nodes: Collection[str]  # known to have GPUs, with or without the Operator's label
    exempt: Collection[str] = ()  # did not work before the change


def not_serving(kube: Kube, known: Collection[str], mode: Mode) -> set[str]:
    """The nodes that offer no GPUs before a change, and so are exempt from its verification.

    Empty where no node offers any.
    """
    nodes = gpu_nodes(kube, known)
    working = serving(kube, nodes, mode)
    return nodes.keys() - working if working else set()


def out_of_service(kube: Kube, known: Collection[str], mode: Mode) -> set[str]:
    """Nodes that are down or have their plugin switched off. Ask before a change, which may itself bring one down."""
    nodes = gpu_nodes(kube, known).items()
    return {name for name, node in nodes if not (is_ready(node) and wants_plugin(labels_of(node), mode))}


def read_back(kube: Kube, mode: Mode, settings: Mapping[str, Any]) -> None:
    """Checks that the resource has the settings. An outdated CRD or a webhook can drop fields silently."""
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


def wait_for_operator(kube: Kube, goal: Goal, timeout: float) -> None:
    wait_until_none(lambda: _unapplied(kube, goal) or _unfinished(kube, goal), timeout, "the GPU Operator", _fix(goal))


def wait_for_templates(kube: Kube, goal: Goal, timeout: float) -> None:
    """Waits until the DaemonSets match the release, whatever the state of their pods."""
    wait_until_none(lambda: _unapplied(kube, goal), timeout, "the GPU Operator", _fix(goal))


def run_gpu_test_pod(kube: Kube, goal: Goal, timeout: float) -> None:
    nodes = [node for name, node in gpu_nodes(kube, goal.nodes).items() if name not in goal.exempt]
    resources = {DRA_GPU} if goal.mode == "dra" else {name for node in nodes for name in allocatable_gpus(node)}
    GpuPod(kube, goal.namespace).run(sorted(resources), timeout)


def _fix(goal: Goal) -> str:
    return f"See `kubectl --namespace {goal.namespace} get pods` and the Operator's log. {MORE_TIME}"


def _unapplied(kube: Kube, goal: Goal) -> list[Pending]:
    for deployment in controllers(kube, goal.namespace):
        if not _is_rolled_out(deployment):
            return [Pending(f"Deployment {deployment['metadata']['name']} has not rolled out", 3 * _NOT_STARTED)]
    if not _has_taken_over(kube, goal.namespace):
        return [Pending("its new pod has not taken over from the old one", 2 * _NOT_STARTED)]
    resource = operator_resources(kube).get(goal.mode)
    if resource is None or not gpu_nodes(kube, goal.nodes):
        return [Pending("it has found no GPU node" if resource else "its resource is missing", _NOT_STARTED)]
    daemon_sets = operands(kube, goal.namespace)
    stale = [*_outdated(resource, goal.mode, daemon_sets), *_with_other_version(kube, resource, daemon_sets)]
    what = f"it has not made or updated DaemonSet {some(stale)} ({_state(resource)})"
    return [Pending(what, _NOT_STARTED)] if stale else []


def _has_taken_over(kube: Kube, namespace: str) -> bool:
    """Whether the new Operator pod leads. The old one applies a new resource first, and the new one does so again."""
    lease = lookup(kube.find(api_path("coordination.k8s.io/v1", "leases", namespace, _LEADER_LEASE)), "spec")
    if not lease:
        return True
    # An identity is the pod's host name and a random suffix.
    holder = str(lease.get("holderIdentity") or "").rpartition("_")[0]
    pods = kube.list(api_path("v1", "pods", namespace), label_selector="app=gpu-operator")
    leaders = (pod for pod in pods if "deletionTimestamp" not in pod["metadata"])
    is_alive = any(holder in (pod["metadata"]["name"], pod["spec"].get("nodeName")) for pod in leaders)
    return is_alive and (seconds_between(lease.get("acquireTime"), kube.now()) or 0) >= RECONCILE_SECONDS


def _with_other_version(kube: Kube, resource: Json, daemon_sets: list[Json]) -> Iterator[str]:
    """The driver and toolkit DaemonSets that do not have their resource's version yet."""
    for section, role in (("driver", "driver"), ("toolkit", "container-toolkit")):
        for item in with_role(daemon_sets, role):
            owner = item["metadata"]["ownerReferences"][0]
            is_own = owner["kind"] == "NVIDIADriver"
            spec = lookup(kube.find(f"{DRIVERS}/{owner['name']}"), "spec") if is_own else resource["spec"].get(section)
            if (lookup(spec, "version") or "") not in image_of(item):
                yield item["metadata"]["name"]


def _unfinished(kube: Kube, goal: Goal) -> list[Pending]:
    resource, nodes = operator_resources(kube).get(goal.mode, {}), gpu_nodes(kube, goal.nodes)
    daemon_sets = operands(kube, goal.namespace)
    required = {name: node for name, node in nodes.items() if name not in goal.exempt}
    if not required:
        return [Pending("no GPU node is Ready and runs the Operator's pods", _NOT_STARTED)]
    lost = sorted(name for name, node in required.items() if not is_ready(node))
    pending = [Pending(f"{some(lost)} not Ready since the change began", len(lost))] if lost else []
    for item in daemon_sets:
        if behind := nodes_behind(kube, item, required):
            what = f"DaemonSet {item['metadata']['name']} has no updated, ready pod on {some(behind)}"
            pending.append(Pending(what, len(behind)))
    if pending and (down := sorted(name for name in nodes.keys() - required.keys() if not is_ready(nodes[name]))):
        what = f"{some(down)} not Ready, which can use up the value daemonsets.rollingUpdate.maxUnavailable"
        pending.append(Pending(what, 0))
    if idle := sorted(required.keys() - serving(kube, nodes, goal.mode)):
        what = "ResourceSlices" if goal.mode == "dra" else "allocatable GPUs"
        pending.append(Pending(f"no {what} on {some(idle)}", len(idle)))
    # One node that is down keeps the Operator at notReady, and so does one pod that waits to be deleted.
    is_ready_itself = _state(resource) == "ready, Reconciled"
    if len(required) == len(nodes) and not is_ready_itself and not outdated_nodes(kube, daemon_sets):
        pending.append(Pending(f"its resource is {_state(resource)}"))
    return pending


def _state(resource: Json) -> str:
    conditions = lookup(resource, "status.conditions") or []
    reasons = [item.get("reason", "") for item in conditions if item["status"] == "True"]
    return ", ".join([lookup(resource, "status.state") or "without a status", *reasons])


def _is_rolled_out(deployment: Json) -> bool:
    status, wanted = deployment.get("status") or {}, deployment["spec"].get("replicas", 1)
    counts = (status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas"))
    return is_observed(deployment) and all(count == wanted for count in counts)


def _outdated(resource: Json, mode: Mode, daemon_sets: list[Json]) -> list[str]:
    """The DaemonSets that do not match the resource yet. The resource itself records no observed generation."""
    present = {item["metadata"]["name"]: item for item in daemon_sets if is_observed(item)}
    outdated = [item["metadata"]["name"] for item in daemon_sets if not is_observed(item)]
    for name, section in _CORE[mode].items():
        wanted = resource["spec"].get(section) or {}
        if wanted.get("enabled") is False or name in outdated:
            continue
        pod = lookup(present.get(name), "spec.template.spec") or {}
        has_image = any(item["image"].endswith(wanted.get("version", "")) for item in pod.get("containers") or [])
        config = lookup(wanted, "config.name")
        has_config = not config or any(lookup(item, "configMap.name") == config for item in pod.get("volumes") or [])
        is_held = mode == "device_plugin" and lookup(resource, f"spec.{UPDATE_STRATEGY}") == "OnDelete"
        if not (has_image and has_config) or is_held != waits_for_delete(present[name]):
            outdated.append(name)
    return outdated
