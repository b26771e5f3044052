"""The Operator's DaemonSets, and the nodes where their pods are outdated or not ready.

A DaemonSet's status only counts pods, and names no node.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..client import Json, Kube, api_path
from ..pods import is_ready
from ..selectors import matches, node_terms
from ..tolerations import hard_taints, tolerates, tolerations_of
from .gpu_nodes import labels_of
from .names import DEPLOY
from .values import lookup

_REVISION = "controller-revision-hash"
_OWNERS = ("ClusterPolicy", "GPUCluster", "NVIDIADriver")
# These run where the GPUs go to virtual machines, and we do not roll such nodes.
_VM_ROLES = (
    "cc-manager",
    "kata-manager",
    "kata-sandbox-device-plugin",
    "sandbox-device-plugin",
    "sandbox-validator",
    "vfio-manager",
    "vgpu-device-manager",
    "vgpu-manager",
)


def operands(kube: Kube, namespace: str) -> list[Json]:
    daemon_sets = kube.list(api_path("apps/v1", "daemonsets", namespace))
    return [d for d in daemon_sets if any(o["kind"] in _OWNERS for o in d["metadata"].get("ownerReferences") or [])]


def with_role(daemon_sets: Iterable[Json], *roles: str) -> list[Json]:
    """Those that select nodes by one of these deploy labels, such as `driver`. Their names vary."""
    labels = {DEPLOY + role for role in roles}
    return [item for item in daemon_sets if labels & set(lookup(item, "spec.template.spec.nodeSelector") or ())]


def manager_may_uncordon(driver: Json) -> bool:
    """Whether the driver pod's first container cordons and uncordons, where the upgrade controller is off."""
    containers = lookup(driver, "spec.template.spec.initContainers") or [{}]
    env = {item["name"]: str(item.get("value")).lower() for item in containers[0].get("env", ())}
    return any(env.get(name) != "false" for name in ("ENABLE_GPU_POD_EVICTION", "ENABLE_AUTO_DRAIN"))


def image_of(workload: Json) -> str:
    return str(workload["spec"]["template"]["spec"]["containers"][0]["image"])


def is_observed(item: Json) -> bool:
    return bool((lookup(item, "status.observedGeneration") or 0) >= item["metadata"]["generation"])


def waits_for_delete(daemon_set: Json) -> bool:
    """Whether a pod keeps its revision until somebody deletes it. A driver pod always does."""
    return bool(lookup(daemon_set, "spec.updateStrategy.type") == "OnDelete")


def newest_revision(kube: Kube, daemon_set: Json) -> str | None:
    revisions = _owned(kube, daemon_set, "apps/v1", "controllerrevisions")
    return revision_of(max(revisions, key=lambda item: item["revision"])) if revisions else None


def revision_of(item: Json) -> str | None:
    return labels_of(item).get(_REVISION)


def is_owned_by(item: Json, daemon_set: Json) -> bool:
    return any(owner["uid"] == daemon_set["metadata"]["uid"] for owner in item["metadata"].get("ownerReferences") or [])


def outdated_nodes(kube: Kube, daemon_sets: Iterable[Json]) -> list[str]:
    """The nodes with a pod of an earlier revision that Kubernetes will not replace."""
    names: set[str] = set()
    for item in filter(waits_for_delete, daemon_sets):
        is_current = is_observed(item) and _all_are(item, "updatedNumberScheduled")
        if not is_current and not with_role([item], *_VM_ROLES):
            newest, pods = newest_revision(kube, item), _owned(kube, item, "v1", "pods")
            names.update(pod["spec"].get("nodeName", "") for pod in pods if revision_of(pod) != newest)
    return sorted(names - {""})


def are_available(daemon_sets: Iterable[Json]) -> bool:
    return all(_all_are(item, "numberAvailable") for item in daemon_sets)


def nodes_behind(kube: Kube, daemon_set: Json, nodes: Mapping[str, Json]) -> list[str]:
    """Those of `nodes` that lack a ready pod of the DaemonSet: of its newest revision, if it rolls by itself."""
    rolls = not waits_for_delete(daemon_set)
    if are_available([daemon_set]) and (not rolls or _all_are(daemon_set, "updatedNumberScheduled")):
        return []
    newest = newest_revision(kube, daemon_set)
    done = {
        pod["spec"].get("nodeName")
        for pod in _owned(kube, daemon_set, "v1", "pods")
        if is_ready(pod) and "deletionTimestamp" not in pod["metadata"] and (not rolls or revision_of(pod) == newest)
    }
    return sorted(name for name, node in nodes.items() if name not in done and belongs_on(daemon_set, node))


def belongs_on(daemon_set: Json, node: Json) -> bool:
    spec = daemon_set["spec"]["template"].get("spec") or {}
    # DaemonSet pods tolerate Kubernetes' own taints, except those of a node that is down. Such a node still needs its
    # pod.
    taints = hard_taints(lookup(node, "spec.taints") or [], ignoring=("node.kubernetes.io/",))
    return any(matches(term, labels_of(node)) for term in node_terms(spec)) and tolerates(tolerations_of(spec), taints)


def _all_are(daemon_set: Json, count: str) -> bool:
    status = daemon_set.get("status") or {}
    return bool(status.get(count, 0) >= status.get("desiredNumberScheduled", 0))


def _owned(kube: Kube, daemon_set: Json, api_version: str, plural: str) -> list[Json]:
    labels = lookup(daemon_set, "spec.selector.matchLabels") or {}
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    path = api_path(api_version, plural, daemon_set["metadata"]["namespace"])
    return [item for item in kube.list(path, label_selector=selector) if is_owned_by(item, daemon_set)]
