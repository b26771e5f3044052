"""Findings for the nodes and the cluster as they are. Pure: it reads only the snapshot and the matrix."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from ...module_utils.findings import Finding, unknown
from ..fleet import Fleet, Node, Stack
from ..matrix import apply_waivers
from .cgroup import cgroup_findings
from .fleet import CLUSTER, fleet_findings
from .health import health_findings
from .node import identity_findings, node_findings, review_containerd
from .operator import for_toolkit_version, operator_findings
from .reboots import reboot_findings

# A version in a message, unless it is the bound of a range, which a newer matrix may have moved.
_VERSION = re.compile(r"(?<![<>=\d.])\d+(?:\.\d+)+")


def about(subject: str, findings: Iterable[Finding]) -> Iterator[Finding]:
    for item in findings:
        copy = item.copy()
        copy["subject"] = subject
        yield copy


def waived(fleet: Fleet, findings: Iterable[Finding]) -> list[Finding]:
    """Applies to each finding the waivers of its node, or those of the run if it is not about a node."""
    batches: dict[int, tuple[Node | None, list[Finding]]] = {}
    for item in findings:
        node = fleet.nodes.get(item["subject"])
        batches.setdefault(id(node.settings) if node else 0, (node, []))[1].append(item)
    result: list[Finding] = []
    for node, items in batches.values():
        result += apply_waivers(items, node.settings.waivers if node else fleet.waivers, fleet.as_of)
    # An expired waiver is reported once, not once per batch.
    return apply_waivers(result, [], fleet.as_of)


def stack_findings(fleet: Fleet, stack: Stack, cluster_stack: Stack) -> list[Finding]:
    """The matrix's findings on a node's stack, less those that hold for the cluster as a whole."""
    shared = {item["id"] for item in fleet.evaluate(cluster_stack)}
    return [item for item in fleet.evaluate(stack) if item["id"] not in shared]


def _joined(fleet: Fleet, ours: list[Finding], scanned: list[Finding]) -> list[Finding]:
    """Merges the audit's findings with the cluster audit's, which evaluates versions too.

    Of two duplicates, the one that names a node or a workload is kept.
    """
    on_nodes = {item["id"] for item in ours if item["subject"] != CLUSTER}
    scanned = [item for item in scanned if item["subject"] != CLUSTER or item["id"] not in on_nodes]
    from_matrix = {item["id"] for item in fleet.evaluate(fleet.stack)}

    def identity(item: Finding) -> object:
        # A snapshot keeps the wording of the release that took it, so the matrix's findings go by the versions named.
        text = item["message"]
        return item["id"], item["severity"], frozenset(_VERSION.findall(text)) if item["id"] in from_matrix else text

    reported = {identity(item) for item in scanned}
    return [*(item for item in ours if item["subject"] != CLUSTER or identity(item) not in reported), *scanned]


def _unread(node: Node) -> Finding:
    """The finding for a host that could not be read. It is an error unless the Node is known to be down."""
    message = f"The host could not be read: {str(node.error).rstrip('.')}."
    item = unknown("node-unknown", "node", node.host, message, "Check SSH and sudo, then run again.")
    if node.k8s_node is None or node.k8s_node["ready"]:
        item["severity"] = "error"
    return item


def audit(fleet: Fleet) -> list[Finding]:
    findings = [*about(CLUSTER, fleet.evaluate(fleet.stack)), *fleet_findings(fleet), *operator_findings(fleet)]
    unwaivable: list[Finding] = []
    for node in fleet.nodes.values():
        if node.facts is None:
            findings.append(_unread(node))
            continue
        unwaivable += identity_findings(fleet, node)
        review = review_containerd(node, node.stack.get("containerd"), "toolkit" not in node.from_operator)
        config = for_toolkit_version(fleet, review.findings, node.stack.get("toolkit")) if review else ()
        shared = chain(stack_findings(fleet, node.stack, fleet.stack), config)
        findings += [*about(node.host, shared), *node_findings(node, fleet.live_holder)]
        findings += [*reboot_findings(node), *cgroup_findings(fleet, node)]
    findings += health_findings(fleet)
    if scan := fleet.snapshot["scan"]:
        findings = _joined(fleet, findings, scan["findings"])
    return [*unwaivable, *waived(fleet, findings)]
