"""The state of the GPU Operator, and of its pods on each node."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...module_utils.cluster.driver_upgrades import STATE
from ...module_utils.findings import Finding, finding
from ..containerd.checks import OPERATOR_DROP_IN
from ..fleet import Fleet
from ..gpu_operator.context import OPERATOR
from ..gpu_operator.gates import writes_newest_drop_in
from ..gpu_operator.holding import NODES_HELD
from .fleet import CLUSTER

PODS_OUTDATED = "gpu-operator-pods-outdated"


def operator_findings(fleet: Fleet) -> Iterator[Finding]:
    facts = fleet.operator
    if facts is None or facts["platform"] != "operator":
        return
    pods = f"See `kubectl --namespace {facts['namespace']} get pods`."
    if not facts["ready"]:
        message = "The GPU Operator is not ready, or its last change was not verified."
        yield finding("gpu-operator-not-ready", "warning", OPERATOR, CLUSTER, message, pods)
    if facts.get("hold"):
        message = (
            "An unfinished rollout has put the GPU Operator's own upgrades on hold. "
            "A node gets new GPU Operator pods only when gpufleet.rollout drains it."
        )
        fix = "Run gpufleet.rollout.upgrade on all GPU nodes to finish that rollout."
        yield finding(NODES_HELD, "warning", OPERATOR, CLUSTER, message, fix)
    outdated = set(facts.get("outdated", ()))
    for node in fleet.nodes.values():
        if node.k8s_node and node.k8s_node.get("driver_upgrade") == "failed":
            message = "The GPU Operator's own driver upgrade has failed on this node."
            fix = f"Fix the cause, then label the node {STATE}=upgrade-required."
            yield finding("gpu-operator-upgrade-failed", "error", OPERATOR, node.host, message, fix)
        elif node.name in outdated:
            message = "The node runs GPU Operator pods that are older than their DaemonSets."
            fix = "Run gpufleet.rollout.upgrade" + ("." if facts.get("hold") else " with rollout_operator.")
            yield finding(PODS_OUTDATED, "warning", OPERATOR, node.host, message, fix)


def for_toolkit_version(fleet: Fleet, findings: Iterable[Finding], toolkit: str | None) -> list[Finding]:
    """Drops the finding about the toolkit's drop-in where this toolkit writes none that is too new."""
    writes_newest = writes_newest_drop_in(fleet.operator, fleet.helm_values, toolkit)
    return [item for item in findings if writes_newest or item["id"] != OPERATOR_DROP_IN]
