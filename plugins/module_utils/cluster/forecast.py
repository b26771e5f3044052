"""What would block each GPU node's drain, worked out in one pass over the pods."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .blockers import PdbIndex, blockers_of
from .client import Json
from .dra import DRA_GPU
from .facts import ClusterNode, DrainBlocker, Workload
from .placement import Demand, Placement, SpareCapacity, demand_of
from .pods import Pod


@dataclass(frozen=True)
class Fleet:
    nodes: Mapping[str, ClusterNode]
    taints: Mapping[str, Sequence[Json]]
    devices: Mapping[str, int]  # published through DRA


@dataclass
class Forecast:
    """By node name, except for the workloads."""

    blockers: dict[str, list[DrainBlocker]] = field(default_factory=dict)
    pods: Counter[str] = field(default_factory=Counter)
    gpu_pods: Counter[str] = field(default_factory=Counter)
    workloads: dict[tuple[str, bool, bool], Workload] = field(default_factory=dict)

    def count(self, pod: Pod, node: str, gpus: int, selected: bool) -> None:
        name, job, _ = key = pod.workload, pod.is_job, selected
        if key not in self.workloads:
            self.workloads[key] = Workload(name=name, job=job, selected=selected, pods={}, gpus={})
        entry = self.workloads[key]
        entry["pods"][node] = entry["pods"].get(node, 0) + 1
        if gpus:
            entry["gpus"][node] = entry["gpus"].get(node, 0) + gpus


def forecast_drains(
    fleet: Fleet, pods: Iterable[Json], pdbs: PdbIndex, claimed: Mapping[str, int], awaited: Container[str] = ()
) -> Forecast:
    """No pod is kept, so `pods` may be a stream. `awaited` are the UIDs of pods that will be left to finish."""
    result = Forecast()
    used: dict[str, Counter[str]] = defaultdict(Counter)
    moving: dict[str, dict[str, Demand]] = defaultdict(dict)
    demands: dict[Demand, Demand] = {}
    for pod in map(Pod, pods):
        node = pod.spec.get("nodeName", "")
        if node not in fleet.nodes or pod.finished:
            continue
        gpus = pod.gpus(claimed)
        if gpus:
            used[node].update(gpus)
        if pod.stays:
            continue
        result.pods[node] += 1
        result.gpu_pods[node] += bool(gpus)
        if not fleet.nodes[node]["gpu_node"] or pod.terminating:
            continue
        result.count(pod, node, sum(gpus.values()), pod.uid in awaited)
        if pod.uid in awaited:
            continue
        if found := blockers_of(pod, pdbs):
            result.blockers.setdefault(node, []).extend(found)
        # Nothing replaces a bare pod, so it needs no room.
        if pod.controller and any(gpus.values()):
            demand = demand_of(pod, gpus)
            moving[node][pod.key] = demands.setdefault(demand, demand)

    placement = Placement(_spares(fleet, used))
    for node, leaving in moving.items():
        for key in placement.unschedulable(node, leaving):
            result.blockers.setdefault(node, []).append(DrainBlocker(kind="no-room", pod=key, budgets=[]))
    return result


def _spares(fleet: Fleet, used: Mapping[str, Counter[str]]) -> Iterable[SpareCapacity]:
    for name, node in fleet.nodes.items():
        if node["ready"] and not node["unschedulable"]:
            offered = {**node["allocatable"], DRA_GPU: fleet.devices.get(name, 0)}
            free = {resource: count - used[name][resource] for resource, count in offered.items()}
            yield SpareCapacity(name, node["labels"], fleet.taints.get(name, ()), free)
