"""Turns one reading of the cluster into what the scheduler works on. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from ....module_utils.cluster.activity import Activity, Load, LongPod
from ....module_utils.cluster.facts import ClusterNode
from ...fleet import is_waiting
from ...plan.availability import deferral_reason, is_out, is_skipped, zone_of
from ...schedule.scheduler import Candidate, Place
from ...settings import FleetSettings
from ..model import Roll, RollNode

_EMPTY = Load(pods=0, gpus=0, long_pods=[])


@dataclass
class Survey:
    """One reading of the cluster. Each pending host is a candidate, undrainable or skipped."""

    candidates: dict[str, Candidate] = field(default_factory=dict)
    undrainable: dict[str, str] = field(default_factory=dict)  # why it must not be drained at present
    skipped: list[str] = field(default_factory=list)
    waiting: set[str] = field(default_factory=set)  # cordoned by us, only to let its jobs finish
    awaited: dict[str, list[LongPod]] = field(default_factory=dict)  # of the busy candidates, the oldest first
    out: dict[str, Place] = field(default_factory=dict)  # by Node name: out of service, and none of the above
    ours: set[str] = field(default_factory=set)  # the Nodes with our cordon
    k8s_nodes: dict[str, ClusterNode] = field(default_factory=dict)  # by host, of all that roll


def take_survey(
    roll: Roll,
    settings: FleetSettings,
    activity: Activity | None,
    pending: Collection[str],
    active: Iterable[str],
    down: Iterable[str] = (),
) -> Survey:
    """Without a cluster there is no `activity`, and only the hosts that are `down` are known to be out."""
    survey, k8s_nodes = Survey(), activity["nodes"] if activity else {}
    for position, (host, node) in enumerate(roll["nodes"].items()):
        if k8s_node := k8s_nodes.get(node["name"]):
            survey.k8s_nodes[host] = k8s_node
        if host not in pending:
            continue
        if k8s_node and is_waiting(k8s_node):
            survey.waiting.add(host)
        if is_skipped(k8s_node, settings):
            survey.skipped.append(host)
        elif activity and (reason := _deferral_reason(node, k8s_node)):
            survey.undrainable[host] = reason
        else:
            load = activity["loads"].get(node["name"], _EMPTY) if activity else _EMPTY
            # The pods of a node that is down may be listed for ever. Its drain knows which of them count.
            if awaited := _awaited(node, load) if k8s_node and k8s_node["ready"] else []:
                survey.awaited[host] = awaited
            place = Place(zone_of(k8s_node, settings), roll["pool_of"].get(node["name"]))
            survey.candidates[host] = _candidate(host, node, k8s_node, load, awaited)._replace(
                place=place, position=position
            )
    counted = {roll["nodes"][host]["name"] for host in (*active, *survey.candidates)}
    survey.out = {name: place for name, place in _out(roll, settings, k8s_nodes, down).items() if name not in counted}
    survey.ours = {name for name, k8s_node in k8s_nodes.items() if k8s_node["cordon"]}
    return survey


def _deferral_reason(node: RollNode, k8s_node: ClusterNode | None) -> str | None:
    if k8s_node is None:
        return "The Node has been deleted from the cluster."
    if node["boot_id"] and k8s_node["boot_id"] != node["boot_id"] and not node["resumed"]:
        return "The node has rebooted since this run read it."
    return deferral_reason(k8s_node)


def _awaited(node: RollNode, load: Load) -> list[LongPod]:
    def is_awaited(pod: LongPod) -> bool:
        if node["selector"] in pod["selectors"]:
            # A hook may be what makes them end. So it runs first, and the node's own drain waits for them.
            return not node["has_hooks"]
        return pod["job"] and not node["evict_jobs"]

    return sorted(filter(is_awaited, load["long_pods"]), key=lambda pod: -pod["age"])


def _candidate(
    host: str, node: RollNode, k8s_node: ClusterNode | None, load: Load, awaited: list[LongPod]
) -> Candidate:
    return Candidate(
        host,
        node["node_class"],
        priority=node["priority"],
        resumed=node["resumed"],
        obstructed=node["obstructed"],
        cordoned=bool(k8s_node and k8s_node["cordon"]),
        busy=bool(awaited),
        gpus=load["gpus"],
        pods=load["pods"],
        jobs=tuple(sorted({pod["workload"] for pod in load["long_pods"]})),
        job_age=awaited[0]["age"] if awaited else 0,
    )


def _out(
    roll: Roll, settings: FleetSettings, k8s_nodes: Mapping[str, ClusterNode], down: Iterable[str]
) -> dict[str, Place]:
    zones = {name: zone_of(k8s_node, settings) for name, k8s_node in k8s_nodes.items() if is_out(k8s_node)}
    return {name: Place(zone, roll["pool_of"].get(name)) for name, zone in (zones | dict.fromkeys(down, "")).items()}
