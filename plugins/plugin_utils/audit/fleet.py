"""What is wrong between nodes, or with the cluster."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import product

from ...module_utils.cluster.facts import Control
from ...module_utils.cluster.operator.facts import runs
from ...module_utils.cluster.operator.gpu_nodes import opts_out
from ...module_utils.findings import Finding, finding, unknown
from ...module_utils.node.components import CHANGE_ORDER
from ...module_utils.version import Version, find_version
from ..fleet import Fleet, Stack
from .node import SEE_STATUS

CLUSTER = "cluster"
_OLDEST = Version((), "")


def fleet_findings(fleet: Fleet) -> Iterator[Finding]:
    yield from drift(fleet, {host: node.stack for host, node in fleet.nodes.items() if node.facts})
    if fleet.cluster is None:
        return
    for problem in fleet.cluster["problems"]:
        fix = "Grant the access that examples/rbac/ lists, then run again."
        yield unknown("cluster-unreadable", problem["component"], CLUSTER, problem["message"], fix)
    yield from _mixed_systems(fleet)
    if control := fleet.cluster.get("rollout"):
        yield from _rollout(control)


def _rollout(control: Control) -> Iterator[Finding]:
    if control["holder"]:
        message = f"A rollout is live: {control['holder']} has run it since {control['since']}. Nodes are changing."
        yield finding("rollout-live", "warning", "node", CLUSTER, message, SEE_STATUS)
    if request := control["paused"]:
        message = f"{request['by']} paused rollouts at {request['since']}, so a run would start no node."
        yield finding("rollout-paused", "warning", "node", CLUSTER, message, "Run gpufleet.rollout.resume.")


def drift(fleet: Fleet, stacks: Mapping[str, Stack]) -> Iterator[Finding]:
    """Reports nodes whose versions differ from most nodes with the same groups and class. In a tie, the older ones."""
    peers: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for host in stacks:
        peers[(*fleet.nodes[host].groups, fleet.nodes[host].node_class)].append(host)
    for hosts, component in product(peers.values(), CHANGE_ORDER):
        versions = {host: stacks[host][component] for host in hosts if component in stacks[host]}
        counts = Counter(versions.values())
        if len(counts) < 2:
            continue
        usual, count = max(counts.items(), key=lambda item: (item[1], find_version(item[0]) or _OLDEST))
        for host, version in versions.items():
            if version != usual:
                message = f"{component} is {version} here and {usual} on {count} identical node(s)."
                fix = f"Set rollout_{component} to one exact version for the group, and upgrade."
                yield finding(f"{component}-drift", "warning", component, host, message, fix)


def _mixed_systems(fleet: Fleet) -> Iterator[Finding]:
    if fleet.operator is None or not runs(fleet.operator, "driver") or fleet.operator["driver_crd"]:
        return
    systems = sorted(
        {
            _os_release(k8s_node["os_image"])
            for k8s_node in fleet.gpu_k8s_nodes.values()
            if not opts_out(k8s_node["labels"], "driver")
        }
    )
    if len(systems) > 1:
        message = (
            f"The GPU Operator's driver image supports only one OS version, but the GPU nodes run {', '.join(systems)}."
        )
        fix = "Use host drivers, or NVIDIADriver resources."
        yield finding("operator-driver-mixed-os", "error", "gpu_operator", CLUSTER, message, fix)


def _os_release(os_image: str) -> str:
    """Drops the patch level, since `Ubuntu 22.04.4 LTS` and `Ubuntu 22.04.5 LTS` take the same driver image."""
    return " ".join(".".join(word.split(".")[:2]) for word in os_image.split())
