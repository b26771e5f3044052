"""Which nodes are in service, for the plan and again whenever one may start."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils.cluster.facts import ClusterNode
from ..fleet import Fleet, Node, is_waiting
from ..model.plan import Pool
from ..schedule.scheduler import Limits
from ..settings import FleetSettings
from ..settings.values import nodes_of

_DRIVER_UPGRADES = {
    "pending": "The GPU Operator is about to upgrade this node's driver, and would uncordon the node afterwards.",
    "active": "The GPU Operator is upgrading this node's driver.",
    "failed": "The GPU Operator's own upgrade of this node's driver has failed.",
}


def is_out(k8s_node: ClusterNode) -> bool:
    return k8s_node["unschedulable"] or not k8s_node["ready"] or k8s_node.get("driver_upgrade") in ("active", "failed")


def counts_as_failed(unread: Node) -> bool:
    """Whether an unreadable host counts as failed. One that was down before any rollout is only unavailable."""
    return unread.k8s_node is None or bool(unread.k8s_node["cordon"]) or not is_out(unread.k8s_node)


def is_skipped(k8s_node: ClusterNode | None, settings: FleetSettings) -> bool:
    return k8s_node is not None and k8s_node["labels"].get(settings.skip_label, "false").lower() != "false"


def deferral_reason(k8s_node: ClusterNode | None, is_held: bool = False) -> str | None:
    """Why the node must not be drained now. `is_held` says that the Operator's own upgrades will be on hold."""
    if k8s_node is None or (k8s_node["cordon"] and not is_waiting(k8s_node)):
        return None
    if (upgrade := k8s_node.get("driver_upgrade")) and not (is_held and upgrade == "pending"):
        return _DRIVER_UPGRADES[upgrade]
    if k8s_node["unschedulable"] and not k8s_node["cordon"]:
        return "The Node is cordoned, but not by gpufleet.rollout."
    return None if k8s_node["ready"] else "The Node was not Ready before its drain could start."


def zone_of(k8s_node: ClusterNode | None, settings: FleetSettings) -> str:
    """The node's topology zone. Nodes without the label count as one zone, since they may fail together."""
    return k8s_node["labels"].get(settings.topology_label, "") if k8s_node and settings.topology_label else ""


def down_hosts(fleet: Fleet) -> list[str]:
    """The hosts that count as unavailable when there is no cluster to ask: those that could not be read."""
    return [] if fleet.cluster else [host for host, node in fleet.nodes.items() if node.facts is None]


def limits_for(settings: FleetSettings, size: int, pools: Mapping[str, Pool], forks: int | None = None) -> Limits:
    return Limits(
        total=nodes_of(settings.max_unavailable, size),
        per_zone=settings.max_unavailable_per_topology if settings.topology_label else None,
        per_pool={name: pool["max_unavailable"] for name, pool in pools.items()},
        forks=forks,
    )


def no_room_reason(limits: Limits, settings: FleetSettings, pool: str | None, out: int) -> str:
    parts = [f"{limits.total} in all"]
    if limits.per_pool.get(pool or "", limits.total) < limits.total:
        parts.append(f"{limits.per_pool[pool or '']} in the pool {pool}")
    if limits.per_zone:
        parts.append(f"{limits.per_zone} per {settings.topology_label}")
    return (
        f"No slot is free: {out} GPU node(s) are unavailable already, and the max_unavailable limits are "
        f"{', '.join(parts)}."
    )
