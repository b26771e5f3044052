"""Workloads whose image shows a CUDA version, and the nodes that they may run on. The controller checks each pair."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from ..fields import entries, part, text
from ..tolerations import Toleration, tolerations_of
from .collector import Collector, ListRequest
from .gpu_nodes import TRANSIENT_TAINTS, GpuNodes, is_gpu_node
from .objects import NODE, Item, Json, Ref
from .placement import Placement, placement_of
from .version_range import VersionRange
from .workloads import WORKLOAD_KINDS, Owners, PodSource

FORWARD_COMPAT_ANNOTATION = "rollout.gpufleet.io/cuda-forward-compat"
PTX_ANNOTATION = "rollout.gpufleet.io/cuda-ptx"

_NUMBER = r"(9|[12][0-9])\.([0-9]{1,2})(?![0-9])"
_PLAIN = re.compile(rf"v?{_NUMBER}")
_IN_NAME = (
    re.compile(rf"(?<![a-z])cu(?:da)?[-_]?{_NUMBER}"),  # cuda12.4, cuda-12.4.1
    re.compile(r"(?<![a-z])cu(?:da)?[-_]?(1[0-9])([0-9])(?![0-9])"),  # cu124
    re.compile(r"(?<![a-z])cuda[-_]?(1[0-9])(?![0-9]|\.[0-9])"),  # cuda12
)


@lru_cache(maxsize=8192)
def cuda_in_image(image: str) -> str | None:
    name, _colon, tag = image.lower().partition("@")[0].rpartition("/")[2].partition(":")
    matches = [pattern.search(words) for words in (tag, name) for pattern in _IN_NAME]
    match = next(filter(None, matches), None) or (_PLAIN.match(tag) if name in ("cuda", "cudagl") else None)
    return ".".join(match.groups()) if match else None


def _cuda_of(container: Json) -> str | None:
    for variable in entries(container, "env"):
        if variable.get("name") == "CUDA_VERSION" and (match := _PLAIN.match(text(variable.get("value")))):
            return ".".join(match.groups())
    return cuda_in_image(text(container.get("image")))


def requests_gpu(container: Json) -> bool:
    resources = part(container, "resources")
    amounts = {**part(resources, "requests"), **part(resources, "limits")}
    is_counted = any(name.startswith("nvidia.com/") and text(amount) != "0" for name, amount in amounts.items())
    return is_counted or bool(resources.get("claims"))


def _asks_for_gpu(container: Json, spec: Json) -> bool:
    return requests_gpu(container) or text(spec.get("runtimeClassName")).startswith("nvidia")


class _Use(NamedTuple):
    workload: Ref
    image: str
    cuda: str
    asks_for_gpu: bool
    forward_compat: bool
    ptx: bool


class CudaCollector(Collector):
    key = "cuda"
    title = "CUDA versions in images"
    component = "cuda"
    kinds = (NODE,)
    reads_pods = True

    def __init__(self, version_range: VersionRange, owners: Owners, nodes: Mapping[str, Json], is_live: bool) -> None:
        super().__init__(version_range, owners)
        self._known = nodes
        self._is_live = is_live
        self._nodes = GpuNodes()
        # Where each may run: a node's name, or the constraints on the scheduler.
        self._uses: dict[_Use, set[str | tuple[Placement, tuple[Toleration, ...]]]] = defaultdict(set)
        self._origins: dict[Ref, str] = {}

    def needs(self) -> Iterable[ListRequest]:
        return [ListRequest(kind) for kind in (NODE, *WORKLOAD_KINDS)]

    def see(self, item: Item) -> None:
        known = self._known.get(item.ref.name, {})
        if known.get("gpus") or is_gpu_node(item):
            self._nodes.add(item.ref.name, known, item)

    def see_pods(self, source: PodSource) -> None:
        if source.stage == "old revision":
            return
        for container in source.containers():
            if cuda := _cuda_of(container):
                self._origins.setdefault(source.reported_as, source.item.origin)
                annotations = part(source.metadata, "annotations")
                compat, ptx = (
                    text(annotations.get(key)) == "true" for key in (FORWARD_COMPAT_ANNOTATION, PTX_ANNOTATION)
                )
                image, asks = text(container.get("image")), _asks_for_gpu(container, source.spec)
                places = self._uses[_Use(source.reported_as, image, cuda, asks, compat, ptx)]
                node = text(source.spec.get("nodeName"))
                # The next pod of a controller may land elsewhere. If its template was read, the template says where.
                if node:
                    places.add(node)
                if not node or source.is_foreign:
                    places.add((placement_of(source), tolerations_of(source.spec, TRANSIENT_TAINTS)))

    def result(self) -> list[Json]:
        nodes = self._nodes
        for name, known in () if self._is_live else self._known.items():
            if (known.get("driver") or known.get("gpus")) and not nodes.named(name):
                nodes.add(name, known, None)
        open_to = lru_cache(maxsize=None)(nodes.open_to)
        merged: dict[_Use, int] = defaultdict(int)
        for use, places in self._uses.items():
            owned = use._replace(workload=self.owners.top(use.workload))
            self._origins.setdefault(owned.workload, self._origins[use.workload])
            for place in places:
                merged[owned] |= nodes.named(place) if isinstance(place, str) else open_to(*place)
        summary = lru_cache(maxsize=None)(nodes.summary)
        return [
            {
                **use._asdict(),
                "workload": str(use.workload),
                "origin": self._origins[use.workload],
                "nodes": summary(bits),
            }
            for use, bits in merged.items()
            if bits or use.asks_for_gpu
        ]
