"""Removes the GPU Operator from the cluster, in the order that leaves no pod hanging and no GPU offered."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...errors import RolloutError
from ...phrases import some
from ..blockers import CONSENTS, PdbIndex, blockers_of
from ..client import Conflict, Json, Kube, NotFound, api_path
from ..dra import DRA_GPU
from ..eviction import Obstacle, evict
from ..helm_releases import helm_releases
from ..pods import Pod, is_ready
from ..selectors import label_selector, matches
from .gpu_nodes import SLICES, allocatable_gpus, gpu_nodes, labels_of
from .helm import Helm
from .installed import listed, operator_resources
from .names import DEPLOY, MIG_STATE_LABEL, MODE_CHANGE_TAINT, NODES, RESOURCE_PATHS
from .values import lookup
from .waiting import MORE_TIME, Pending, wait_until_none
from .workloads import GpuUsers, is_gpu_resource, is_operand

_AGAIN = "Run again to resume."
_CONSENT_VARIABLES = {kind: f"rollout_{name}" for name, kind in CONSENTS.items()}
_DRA_DRIVERS = (DRA_GPU, "compute-domain.nvidia.com")


def _name(item: Json) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def _holders(users: GpuUsers) -> list[Pod]:
    return [Pod(pod) for pod in users.pods() if pod["spec"].get("nodeName")]


def refuse_protected(kube: Kube, users: GpuUsers) -> None:
    """Raises unless each PodDisruptionBudget allows evicting all of its GPU pods at once: no replacement can start."""
    running = [pod for pod in _holders(users) if pod.phase == "Running"]
    for pdb in kube.list(api_path("policy/v1", "poddisruptionbudgets")):
        namespace, terms = pdb["metadata"]["namespace"], pdb["spec"].get("selector")
        if terms is None:
            continue
        wanted = label_selector(terms)
        covered = [pod.key for pod in running if pod.namespace == namespace and matches(wanted, pod.labels)]
        if len(covered) > (lookup(pdb, "status.disruptionsAllowed") or 0):
            raise RolloutError(
                f"The mode change must evict {len(covered)} GPU pods, such as {min(covered)}, and the "
                f"PodDisruptionBudget {_name(pdb)} does not allow that. Nothing was changed.",
                "Scale that workload to zero first.",
            )


def refuse_without_consent(users: GpuUsers, consents: Collection[str]) -> None:
    """Raises for pods that need a consent, as in a drain. `consents` are the kinds of blocker that are accepted."""
    found = [item for pod in _holders(users) for item in blockers_of(pod, PdbIndex([])) if item["kind"] not in consents]
    if found:
        named = some([str(Obstacle(**item)) for item in found], separator="; ")
        needed = " and ".join(dict.fromkeys(f"{_CONSENT_VARIABLES[item['kind']]}: true" for item in found))
        raise RolloutError(
            f"The mode change must evict every GPU pod, and {named}. No pod was evicted.",
            f"Run again when those pods have ended, or consent with {needed} for all selected hosts.",
        )


def set_taint(kube: Kube, known: Collection[str], present: bool) -> None:
    """Keeps the replacements of evicted pods off the GPUs.

    It uses a taint, which cannot be confused with someone else's cordon.
    """
    for name, listed_node in gpu_nodes(kube, known).items():
        node: Json | None = listed_node
        while node:
            taints = node["spec"].get("taints") or []
            others = [taint for taint in taints if taint["key"] != MODE_CHANGE_TAINT]
            if (others != taints) == present:
                break
            ours = [{"key": MODE_CHANGE_TAINT, "effect": "NoSchedule"}] if present else []
            metadata = {"resourceVersion": node["metadata"]["resourceVersion"]}
            try:
                node = kube.patch(f"{NODES}/{name}", {"metadata": metadata, "spec": {"taints": others + ours}})
            except (Conflict, NotFound):
                node = kube.find(f"{NODES}/{name}")


def evict_holders(kube: Kube, users: GpuUsers, timeout: float) -> None:
    """Evicts the GPU pods. The new mode would give their GPUs away, and a pod with a claim needs its driver to end."""

    def remaining() -> list[Pending]:
        obstacles = (
            (None if pod.terminating else evict(kube, pod, ())) or Obstacle("terminating", pod.key)
            for pod in _holders(users)
        )
        return [Pending(str(obstacle)) for obstacle in obstacles]

    wait_until_none(remaining, timeout, "the GPU pods to leave", f"End those pods, then run again. {MORE_TIME}")


def remove_operator(kube: Kube, helm: Helm, known: Collection[str]) -> None:
    """Deletes the resource and the release. CRDs stay: deleting one deletes its objects, which may be the site's."""
    # The Operator has to be there to lift the finalizer of its resource.
    for mode, resource in operator_resources(kube).items():
        kube.delete(f"{RESOURCE_PATHS[mode]}/{resource['metadata']['name']}", {"propagationPolicy": "Background"})
    wait_until_none(
        lambda: [Pending(f"{item['kind']} is still there") for item in operator_resources(kube).values()],
        helm.timeout,
        "the Operator to remove the finalizer of its resource",
        f"See the Operator's log. {_AGAIN}",
    )
    if helm_releases(kube, helm.namespace, helm.release):
        helm.uninstall()
    fix = f"Remove any device plugin that is not the Operator's. {_AGAIN}"
    wait_until_none(
        lambda: _remains(kube, helm.namespace, known), helm.timeout, "the old mode's pods and GPU resources to go", fix
    )
    for driver in _DRA_DRIVERS:
        for item in listed(kube, SLICES, field_selector=f"spec.driver={driver}"):
            kube.delete(f"{SLICES}/{item['metadata']['name']}")
    for node in gpu_nodes(kube, known).values():
        _clean(kube, node)


def _uids(items: Iterable[Json]) -> set[str]:
    return {item["metadata"]["uid"] for item in items}


def _is_owned(item: Json, uids: Collection[str]) -> bool:
    return any(owner["uid"] in uids for owner in item["metadata"].get("ownerReferences") or [])


def _remains(kube: Kube, namespace: str, known: Collection[str]) -> list[Pending]:
    nodes = {name: node for name, node in gpu_nodes(kube, known).items() if is_ready(node)}
    pods = [pod for pod in kube.list(api_path("v1", "pods", namespace)) if pod["spec"].get("nodeName") in nodes]
    # An NVIDIADriver that the site made outlives the release, and so do its pods until their node label goes.
    drivers = _uids(listed(kube, api_path("nvidia.com/v1alpha1", "nvidiadrivers")))
    daemon_sets = kube.list(api_path("apps/v1", "daemonsets", namespace))
    staying = _uids(item for item in daemon_sets if _is_owned(item, drivers))
    leaving = [pod for pod in pods if is_operand(pod) and not _is_owned(pod, staying)]
    return [Pending(f"pod {_name(pod)} has not ended") for pod in leaving] + [
        Pending(f"{name} still has allocatable GPUs") for name, node in nodes.items() if allocatable_gpus(node)
    ]


def _clean(kube: Kube, node: Json) -> None:
    path = f"{NODES}/{node['metadata']['name']}"
    # Only labels that the Operator sets again by itself. Those that choose a node's device plugin config and MIG
    # layout stay: DRA does not read them, and the device plugin finds them when it is back.
    stale = [
        key
        for key, value in labels_of(node).items()
        if (key.startswith(DEPLOY) and value == "true") or key == MIG_STATE_LABEL
    ]
    if stale:
        kube.patch(path, {"metadata": {"labels": dict.fromkeys(stale)}})
    # The kubelet sets a resource that has lost its plugin to zero, and never removes it.
    gone = dict.fromkeys(filter(is_gpu_resource, lookup(node, "status.capacity") or {}))
    if gone:
        kube.patch(f"{path}/status", {"status": {"capacity": gone, "allocatable": gone}})
