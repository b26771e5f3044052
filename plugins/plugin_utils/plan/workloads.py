"""What the drains of a plan mean for the workloads on their nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...module_utils.cluster.facts import Workload
from ..fleet import Fleet, Node
from ..model.plan import AffectedWorkload


@dataclass
class NodeLoad:
    gpus: int = 0
    jobs: list[str] = field(default_factory=list)
    busy: bool = False  # it has pods to wait for


def _workloads(fleet: Fleet) -> list[Workload]:
    return fleet.cluster.get("workloads", []) if fleet.cluster else []


def _is_awaited(workload: Workload, node: Node) -> bool:
    return workload["selected"] or (workload["job"] and not node.settings.evict_jobs)


def loads_of(fleet: Fleet, nodes: Iterable[Node]) -> dict[str, NodeLoad]:
    """By host, the GPUs in use and the jobs."""
    by_name = {node.name: node for node in nodes}
    loads: dict[str, NodeLoad] = defaultdict(NodeLoad)
    for workload in _workloads(fleet):
        for node in (by_name[name] for name in workload["pods"] if name in by_name):
            load = loads[node.host]
            load.gpus += workload["gpus"].get(node.name, 0)
            load.busy |= _is_awaited(workload, node)
            if workload["job"] or workload["selected"]:
                load.jobs.append(workload["name"])
    return loads


def affected_workloads(fleet: Fleet, drained: Iterable[Node]) -> list[AffectedWorkload]:
    """The workloads on the drained nodes: interrupted jobs first, then awaited ones, then services by GPU count."""
    by_name = {node.name: node for node in drained}
    found: dict[tuple[str, bool], AffectedWorkload] = {}
    for workload in _workloads(fleet):
        for node in (by_name[name] for name in workload["pods"] if name in by_name):
            key = workload["name"], _is_awaited(workload, node)
            if key not in found:
                found[key] = AffectedWorkload(name=key[0], awaited=key[1], job=False, pods=0, gpus=0, hosts=[])
            entry = found[key]
            entry["job"] |= workload["job"]
            entry["pods"] += workload["pods"][node.name]
            entry["gpus"] += workload["gpus"].get(node.name, 0)
            entry["hosts"].append(node.host)
    for entry in found.values():
        entry["hosts"] = sorted(set(entry["hosts"]))
    return sorted(found.values(), key=lambda w: (not w["job"], w["awaited"] == w["job"], -w["gpus"], w["name"]))
