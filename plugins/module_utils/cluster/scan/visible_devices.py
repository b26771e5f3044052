"""Workloads that get GPUs only because the NVIDIA runtime is the default one, and reads NVIDIA_VISIBLE_DEVICES."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..fields import entries, part, text
from .collector import Collector, ListRequest
from .cuda import requests_gpu
from .objects import Json, Ref
from .operands import is_operand
from .version_range import VersionRange
from .workloads import WORKLOAD_KINDS, Occurrence, Owners, PodSource

# The first GPU Operator that turns CDI on, and with it no longer makes its runtime the default.
CDI_FROM = (25, 10)
_CDI_ANNOTATIONS = ("cdi.k8s.io/", "nvidia.cdi.k8s.io/")


def _names_devices(container: Json) -> bool:
    given = [entry for entry in entries(container, "env") if entry.get("name") == "NVIDIA_VISIBLE_DEVICES"]
    return bool(given) and (
        bool(given[-1].get("valueFrom")) or text(given[-1].get("value")) not in ("", "void", "none")
    )


def _has_runtime_class_or_cdi(source: PodSource) -> bool:
    annotations = part(source.metadata, "annotations")
    return bool(source.spec.get("runtimeClassName")) or any(
        text(key).startswith(_CDI_ANNOTATIONS) for key in annotations
    )


class VisibleDevicesCollector(Collector):
    key = "visible_devices"
    title = "pods that rely on NVIDIA_VISIBLE_DEVICES"
    component = "gpu_operator"
    reads_pods = True

    def __init__(self, version_range: VersionRange, owners: Owners) -> None:
        super().__init__(version_range, owners)
        self._containers: dict[Ref, set[str]] = defaultdict(set)
        self._occurrences: dict[Ref, Occurrence] = defaultdict(Occurrence)
        self._operands: set[Ref] = set()
        self._with_served_pods: set[Ref] = set()

    def needs(self) -> Iterable[ListRequest]:
        return [ListRequest(kind) for kind in WORKLOAD_KINDS if self.version_range.crosses(self.component, CDI_FROM)]

    def see_pods(self, source: PodSource) -> None:
        if self.component not in self.version_range.targets or source.stage == "old revision":
            return
        names = [text(one.get("name")) for one in source.containers() if _names_devices(one) and not requests_gpu(one)]
        if not names:
            return
        if is_operand(source.item):
            self._operands.add(source.reported_as)
        elif not _has_runtime_class_or_cdi(source):
            self._containers[source.reported_as].update(names)
            self._occurrences[source.reported_as].add(source)
        elif source.is_live:
            self._with_served_pods.add(source.reported_as)

    def result(self) -> list[Json]:
        containers: dict[Ref, set[str]] = defaultdict(set)
        occurrences: dict[Ref, Occurrence] = defaultdict(Occurrence)
        for ref, names in self._containers.items():
            containers[self.owners.top(ref)] |= names
            occurrences[self.owners.top(ref)].merge(self._occurrences[ref])
        # Where only the template lacks a runtime class, admission adds it to the pods.
        served = {self.owners.top(ref) for ref in self._with_served_pods}
        return [
            {
                "subject": str(ref),
                "containers": sorted(containers[ref]),
                "place": seen.place(ref),
                "origin": seen.origin,
            }
            for ref, seen in occurrences.items()
            if ref not in self._operands and (seen.pods or ref not in served)
        ]
