"""The shape of `snapshot.json`: all that was observed, from which the audit and the plan are derived."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict, cast

from ...module_utils.cluster.facts import ClusterFacts
from ...module_utils.findings import Finding
from ...module_utils.node.components import COMPONENTS, facts_of, versions_in
from ...module_utils.node.facts import ComponentFacts, NodeFacts, Offer
from ...module_utils.shape import require_shape
from .documents import read_document


class SnapshotNode(TypedDict):
    groups: list[str]
    variables: dict[str, Any]
    facts: NodeFacts | None
    error: str | None  # why there are no facts
    offers: dict[str, Offer] | None  # None where the repositories were not asked
    # For components that need no change: used only to report newer versions. One node of each class has them.
    other_offers: NotRequired[dict[str, Offer]]
    hooks: NotRequired[dict[str, list[str]]]  # the digests of each hook variable's files
    hook_files: NotRequired[dict[str, list[str]]]  # their names, as they were given
    hook_gaps: NotRequired[list[str]]  # what the hooks take from a file that is chosen only as they run


class SelinuxResult(TypedDict):
    """The fields that every reader relies on."""

    verdict: Literal["safe", "conflict", "unknown"]
    reasons: list[str]
    assumptions: list[str]
    missing: list[str]
    conflicts: list[dict[str, Any]]


class Scan(TypedDict):
    findings: list[Finding]
    selinux: SelinuxResult
    policy: str


class Snapshot(TypedDict):
    schema: int
    kind: Literal["snapshot"]
    created: str
    variables: dict[str, Any]
    group_size: int  # of the host pattern, whatever --limit says
    nodes: dict[str, SnapshotNode]
    # By host outside --limit, the variables that say which pool it is in. Pools are counted whole.
    others: NotRequired[dict[str, dict[str, Any]]]
    cluster: ClusterFacts | None
    scan: Scan | None


def read_snapshot(path: str) -> Snapshot:
    """Reads a stored snapshot, and refuses one that is damaged."""
    snapshot = cast(Snapshot, read_document(path, "snapshot"))
    require_shape(snapshot, Snapshot, path)
    for host, entry in snapshot["nodes"].items():
        if facts := entry["facts"]:
            place = f"nodes[{host}].facts"
            for name in COMPONENTS.keys() - NodeFacts.__annotations__.keys():
                require_shape(facts_of(facts, name), ComponentFacts | None, path, f"{place}.{name}")
            if journal := facts["journal"]:
                require_shape(versions_in(journal["before"]), dict[str, str | None], path, f"{place}.journal.before")
    return snapshot
