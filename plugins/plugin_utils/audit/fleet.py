"""What is wrong between nodes, or with the cluster."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ...module_utils.findings import Finding, finding, unknown
from ..fleet import NODE_COMPONENTS, Fleet, Node

CLUSTER = "cluster"


def fleet_findings(fleet: Fleet) -> Iterator[Finding]:
    yield from _drift(fleet)
    if fleet.cluster is None:
        return
    for problem in fleet.cluster["problems"]:
        fix = "Grant the access that examples/rbac/ lists, then run again."
        yield unknown("cluster-unreadable", problem["component"], CLUSTER, problem["message"], fix)
    yield from _mixed_systems(fleet)


def _drift(fleet: Fleet) -> Iterator[Finding]:
    """Nodes with the same groups and GPUs should run the same builds; the minority is named."""
    peers: dict[tuple[str, ...], list[Node]] = defaultdict(list)
    for node in fleet.nodes.values():
        if node.facts:
            peers[(*node.groups, node.kind)].append(node)
    for nodes in peers.values():
        for component in NODE_COMPONENTS:
            versions = Counter(node.stack[component] for node in nodes if component in node.stack)
            if len(versions) < 2:
                continue
            usual, count = versions.most_common(1)[0]
            for node in nodes:
                if node.stack.get(component, usual) != usual:
                    message = f"{component} is {node.stack[component]} here and {usual} on {count} like node(s)."
                    fix = f"Set rollout_{component} to one exact version for the group, and upgrade."
                    yield finding(f"{component}-drift", "warning", component, node.host, message, fix)


def _mixed_systems(fleet: Fleet) -> Iterator[Finding]:
    if not (fleet.operator.get("components") or {}).get("driver") or fleet.operator.get("driver_crd"):
        return
    systems = sorted(
        {
            _release(member["os_image"])
            for member in fleet.gpu_members.values()
            if member["labels"].get("nvidia.com/gpu.deploy.driver") not in ("false", "pre-installed")
        }
    )
    if len(systems) > 1:
        message = f"The Operator's driver container serves one OS version, and the GPU nodes run {', '.join(systems)}."
        fix = "Use host drivers, or NVIDIADriver resources."
        yield finding("operator-driver-mixed-os", "error", "gpu_operator", CLUSTER, message, fix)


def _release(os_image: str) -> str:
    """`Ubuntu 22.04.4 LTS` and `Ubuntu 22.04.5 LTS` take the same driver image."""
    return " ".join(".".join(word.split(".")[:2]) for word in os_image.split())
