"""Every place where a pod is declared, and the workload that it belongs to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from ...phrases import some
from ..fields import entries, part
from .objects import Item, Json, Kind, Ref

POD = Kind("", "Pod")
_REVISION = Kind("apps", "ControllerRevision")
_TEMPLATE_PATHS = {
    Kind("apps", "Deployment"): ("spec", "template"),
    Kind("apps", "StatefulSet"): ("spec", "template"),
    Kind("apps", "DaemonSet"): ("spec", "template"),
    Kind("apps", "ReplicaSet"): ("spec", "template"),
    _REVISION: ("data", "spec", "template"),
    Kind("", "ReplicationController"): ("spec", "template"),
    Kind("", "PodTemplate"): ("template",),
    Kind("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template"),
    Kind("batch", "Job"): ("spec", "template"),
}
# A live cluster is asked for these. In manifests, any kind that embeds a pod spec counts.
_CUSTOM_KINDS = (
    Kind("apps.openshift.io", "DeploymentConfig"),
    Kind("argoproj.io", "Rollout"),
    Kind("batch.volcano.sh", "Job"),
    Kind("jobset.x-k8s.io", "JobSet"),
    Kind("kubeflow.org", "MPIJob"),
    Kind("kubeflow.org", "Notebook"),
    Kind("kubeflow.org", "PyTorchJob"),
    Kind("kubeflow.org", "TFJob"),
    Kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet"),
    Kind("ray.io", "RayCluster"),
    Kind("ray.io", "RayJob"),
    Kind("ray.io", "RayService"),
)
WORKLOAD_KINDS = (*_TEMPLATE_PATHS, *_CUSTOM_KINDS, POD)

# Their pods are plain copies of a template that we read. A Node owns the mirror of a static pod.
_PLAIN_CONTROLLERS = {("", "Node"), *((kind.group, kind.name) for kind in _TEMPLATE_PATHS)}
_MADE_BY_CONTROLLERS = {"Pod", "ReplicaSet", "ControllerRevision", "ReplicationController", "Job"}
# These describe or change pods without declaring any.
_NOT_WORKLOADS = ("apiextensions.k8s.io", "kyverno.io", "gatekeeper.sh", "kustomize.config.k8s.io")

Stage = Literal["pod", "template", "old revision"]


class PodSource(NamedTuple):
    """A pod, or a template for any number of them."""

    ref: Ref
    controller: Ref | None
    stage: Stage
    metadata: Json
    spec: Json
    item: Item
    is_live: bool  # a pod that the API server has admitted
    is_foreign: bool  # a pod that some operator builds, so that its next one may differ

    @property
    def reported_as(self) -> Ref:
        """The pods of one controller count as one."""
        return self.controller if self.stage == "pod" and self.controller else self.ref

    def containers(self) -> list[Json]:
        spec = self.spec
        return [*entries(spec, "initContainers"), *entries(spec, "containers"), *entries(spec, "ephemeralContainers")]


def _controller(item: Item) -> tuple[Ref | None, bool]:
    for owner in entries(part(item.body, "metadata"), "ownerReferences"):
        if owner.get("controller"):
            kind = str(owner["kind"])
            is_plain = (str(owner.get("apiVersion", "")).rpartition("/")[0], kind) in _PLAIN_CONTROLLERS
            return (None if kind == "Node" else Ref(kind, item.ref.namespace, str(owner["name"]))), not is_plain
    return None, False


def _has_finished(item: Item) -> bool:
    status = part(item.body, "status")
    if item.kind == POD:
        return status.get("phase") in ("Succeeded", "Failed")
    conditions = entries(status, "conditions") if item.kind == Kind("batch", "Job") else []
    return any(entry.get("type") in ("Complete", "Failed") and entry.get("status") == "True" for entry in conditions)


def _is_list_of_mappings(value: Any) -> bool:
    return isinstance(value, list) and all(entry is None or isinstance(entry, dict) for entry in value)


def _is_pod_spec(value: Json) -> bool:
    """A custom resource may have `containers` of its own design, with a mapping where a pod has a list."""
    containers = value.get("containers")
    if not (isinstance(containers, list) and all(isinstance(container, dict) for container in containers)):
        return False
    lists = [value.get("volumes"), *(each.get(key) for each in containers for key in ("env", "volumeMounts"))]
    return all(_is_list_of_mappings(found) for found in lists if found is not None)


def _embedded(value: Any, holder: Json) -> Iterator[tuple[Json, Json]]:
    if isinstance(value, dict) and _is_pod_spec(value):
        yield (part(holder, "metadata") if holder.get("spec") is value else {}), value
    elif isinstance(value, dict):
        for child in value.values():
            yield from _embedded(child, value)
    elif isinstance(value, list):
        for child in value:
            yield from _embedded(child, {})


def loose_volumes(value: Any) -> Iterator[Json]:
    """The entries of `volumes` lists outside any pod spec, from which Argo, Tekton and Spark build their pods'."""
    if isinstance(value, dict) and not _is_pod_spec(value):
        for key, child in value.items():
            if key == "volumes" and isinstance(child, list):
                yield from (entry for entry in child if isinstance(entry, dict))
            else:
                yield from loose_volumes(child)
    elif isinstance(value, list):
        for child in value:
            yield from loose_volumes(child)


def may_declare_pods(kind: Kind) -> bool:
    return kind in WORKLOAD_KINDS or (bool(kind.group) and not kind.group.endswith(_NOT_WORKLOADS))


def pod_sources(item: Item) -> list[PodSource]:
    """What `item` declares. Finished pods and Jobs never run again, so they declare nothing."""
    if not may_declare_pods(item.kind) or (item.kind.name in ("Pod", "Job") and _has_finished(item)):
        return []
    controller, is_foreign = _controller(item)
    if item.kind == POD:
        metadata = part(item.body, "metadata")
        is_live = "uid" in metadata or "phase" in part(item.body, "status")
        return [PodSource(item.ref, controller, "pod", metadata, item.spec, item, is_live, is_foreign)]
    if item.kind in _TEMPLATE_PATHS:
        template = part(item.body, *_TEMPLATE_PATHS[item.kind])
        found = [(part(template, "metadata"), part(template, "spec"))] if template else []
    else:
        found = list(_embedded(item.body.get("spec"), item.body))
    is_idle = item.kind.name in ("ReplicaSet", "ReplicationController") and item.spec.get("replicas") == 0
    stage: Stage = "old revision" if controller and (is_idle or item.kind == _REVISION) else "template"
    return [PodSource(item.ref, controller, stage, metadata, spec, item, False, False) for metadata, spec in found]


class Owners:
    """Leads from a pod or a revision to the object that people edit."""

    def __init__(self) -> None:
        self._parents: dict[Ref, Ref] = {}

    def note(self, source: PodSource) -> None:
        if source.controller and source.stage != "pod" and source.ref.kind in _MADE_BY_CONTROLLERS:
            self._parents[source.ref] = source.controller

    def top(self, ref: Ref) -> Ref:
        # Bounded, since manifests can hold a cycle.
        for _step in range(4):
            ref = self._parents.get(ref, ref)
        return ref


class Occurrence:
    """Where one thing was seen in a workload: in its template, its pods or its history."""

    __slots__ = ("origins", "pods", "stages")

    def __init__(self) -> None:
        self.pods = 0
        self.stages: set[Stage] = set()
        self.origins: dict[str, None] = {}

    def add(self, source: PodSource) -> None:
        self.pods += source.stage == "pod"
        self.stages.add(source.stage)
        # Several files may declare one name. The pods of one controller need only one place.
        if source.item.origin and (source.reported_as == source.ref or not self.origins):
            self.origins[source.item.origin] = None

    def merge(self, other: Occurrence) -> None:
        self.pods += other.pods
        self.stages |= other.stages
        self.origins.update(other.origins)

    @property
    def origin(self) -> str:
        return some(self.origins)

    @property
    def is_history(self) -> bool:
        return self.stages == {"old revision"}

    def place(self, subject: Ref) -> str:
        """`its template and 3 pods`, or nothing for a pod that is its own subject."""
        if self.is_history:
            return "an old revision, which a rollback would bring back"
        places = ["its template"] if "template" in self.stages else []
        if self.pods and subject.kind != "Pod":
            places.append(f"{self.pods} pod{'s' if self.pods > 1 else ''}")
        return " and ".join(places)
