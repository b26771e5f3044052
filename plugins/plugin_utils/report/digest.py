"""Groups a report's identical nodes and findings, for the terminal, the Markdown and the page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from statistics import median
from typing import Any, Literal, TypeVar

from ...module_utils.findings import SEVERITIES
from ...module_utils.node.components import COMPONENTS, versions_in
from ...module_utils.phrases import counted, some
from ..model.plan import PACKAGE_ACTIONS, AffectedWorkload
from ..model.report import NodeStatus, Phase, Report, ReportDeadline, ReportFinding, ReportNode, Versions
from ..model.steps import Step
from .words import STATUSES, component_name, duration

Item = TypeVar("Item")
Mark = Literal["blocking", "open", "fixed", "waived"]

COLUMNS = {**{name: component.title for name, component in COMPONENTS.items()}, "cdi": "CDI"}
MARKS: dict[Mark, str] = {"blocking": "blocking", "open": "open", "fixed": "fixed by the plan", "waived": "waived"}
# Where the time from cordon to uncordon went.
PARTS = {
    "waiting": "waiting for jobs",
    "drain": "drain",
    "packages": "packages",
    "boot": "reboot",
    "ready": "getting ready",
    "ours": "the rest",
}


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def version_cells(node: ReportNode) -> tuple[tuple[str, str], ...]:
    """Before and after, for each of COLUMNS."""
    before = _cells(node["before"])
    unread = node["after"] is None and node["status"] not in ("ok", "warning", "error")
    after = _cells(node["after"]) if node["after"] or unread else before
    return tuple(zip(before, after, strict=True))


def _cells(versions: Versions | None) -> tuple[str, ...]:
    if versions is None:
        return ("?",) * len(COLUMNS)
    known = versions_in(versions)
    return (*(known.get(name, "?") or "none" for name in COMPONENTS), "yes" if versions["cdi"] else "no")


@dataclass
class NodeGroup:
    """Nodes with the same status, versions and steps."""

    nodes: dict[str, ReportNode]

    @cached_property
    def hosts(self) -> list[str]:
        return list(self.nodes)

    @property
    def first(self) -> ReportNode:
        return self.nodes[self.hosts[0]]

    @property
    def version_cells(self) -> tuple[tuple[str, str], ...]:
        return version_cells(self.first)

    def versions(self, arrow: str = "->") -> list[str]:
        return [old if old == new else f"{old} {arrow} {new}" for old, new in self.version_cells]

    @property
    def disruption(self) -> str:
        return "drain and reboot" if self.first["reboots"] else "drain" if self.first["drains"] else "no drain"

    @property
    def cordoned(self) -> str:
        """The shortest and the longest time from cordon to uncordon."""
        times = [node["seconds"]["cordoned"] for node in self.nodes.values() if node["seconds"]]
        return "-".join(dict.fromkeys((duration(min(times)), duration(max(times))))) if times else ""

    @property
    def notes(self) -> dict[str, list[str]]:
        """Each note, with its hosts."""
        noted = (host for host, node in self.nodes.items() if node["note"])
        return {self.nodes[hosts[0]]["note"]: hosts for hosts in grouped(noted, lambda host: self.nodes[host]["note"])}


@dataclass
class Variant:
    """One message of a finding, and the subjects that have it."""

    finding: ReportFinding
    subjects: list[str]


@dataclass
class FindingGroup:
    """The findings with one id, severity and mark. The commonest wording is first."""

    mark: Mark
    variants: list[Variant]

    @property
    def first(self) -> ReportFinding:
        return self.variants[0].finding

    @property
    def count(self) -> int:
        return sum(len(variant.subjects) for variant in self.variants)


class Digest:
    def __init__(self, report: Report) -> None:
        self.report = report

    @cached_property
    def statuses(self) -> dict[NodeStatus, int]:
        counts = Counter(node["status"] for node in self.report["nodes"].values())
        return {status: counts[status] for status in STATUSES if counts[status]}

    @cached_property
    def node_groups(self) -> list[NodeGroup]:
        return self.nodes_by(
            lambda node: (node["status"], version_cells(node), node.get("sharing"), *map(_step_key, node["steps"]))
        )

    def nodes_by(self, key: Callable[[ReportNode], Hashable]) -> list[NodeGroup]:
        """Groups the nodes by `key`. The groups that need attention come first, then the largest."""
        order = {status: place for place, status in enumerate(STATUSES)}
        nodes = sorted(self.report["nodes"].items(), key=lambda pair: order[pair[1]["status"]])
        groups = [NodeGroup(dict(pairs)) for pairs in grouped(nodes, lambda pair: key(pair[1]))]
        return sorted(groups, key=lambda group: (order[group.first["status"]], -len(group.nodes)))

    @cached_property
    def moves(self) -> list[tuple[Step, int]]:
        """Each distinct step that has a reason of its own, with its number of nodes."""
        return self._steps(lambda step: step["action"] in (*PACKAGE_ACTIONS, "partition", "restore"), _move_key)

    @cached_property
    def diffs(self) -> list[tuple[Step, int]]:
        return self._steps(lambda step: bool(step.get("diff")), lambda step: step["diff"])

    def _steps(self, wanted: Callable[[Step], bool], key: Callable[[Step], Hashable]) -> list[tuple[Step, int]]:
        found = [
            (step, len(group.nodes)) for group in self.node_groups for step in group.first["steps"] if wanted(step)
        ]
        totals = [(same[0][0], sum(count for _, count in same)) for same in grouped(found, lambda pair: key(pair[0]))]
        return sorted(totals, key=lambda pair: -pair[1])

    def mark_of(self, item: ReportFinding) -> Mark:
        if item.get("blocks"):
            return "blocking"
        # After a real run, this flag is left only where the fleet could not be read again, so nothing verified the fix.
        is_fixed = item.get("fixed_by_plan") and self.report["dry_run"]
        return "waived" if "waived" in item else "fixed" if is_fixed else "open"

    @cached_property
    def finding_groups(self) -> list[FindingGroup]:
        groups, mark_of = [], self.mark_of
        for items in grouped(self.report["findings"], lambda item: (item["id"], item["severity"], mark_of(item))):
            wordings = grouped(items, lambda item: (item["message"], item["fix"], str(item.get("waived"))))
            variants = [Variant(same[0], [item["subject"] for item in same]) for same in wordings]
            groups.append(FindingGroup(mark_of(items[0]), sorted(variants, key=lambda each: -len(each.subjects))))
        return sorted(groups, key=_urgency)

    def marked(self, mark: Mark) -> list[FindingGroup]:
        return [group for group in self.finding_groups if group.mark == mark]

    @cached_property
    def forecast(self) -> list[Variant]:
        """The findings that say what would block a drain."""
        groups = (group for group in self.marked("open") if group.first["component"] == "drain")
        return [variant for group in groups for variant in group.variants]

    @property
    def has_forecast(self) -> bool:
        """Whether drains were forecast, so that an empty forecast means that nothing blocks them."""
        return self.report["dry_run"] and bool(self.report["cluster"] and self.report["waves"])

    @property
    def is_plan(self) -> bool:
        return self.report["dry_run"] and self.report["playbook"] not in ("audit", "cluster_audit")

    @property
    def shows_selinux(self) -> bool:
        """A plan shows the SELinux verdict only if it is not `safe`."""
        selinux = self.report["selinux"]
        return selinux is not None and not (self.is_plan and selinux["verdict"] == "safe")

    @property
    def deadlines(self) -> list[ReportDeadline]:
        """The dates to show. A plan leaves out those that are over a year away."""
        horizon = (date.fromisoformat(self.report["as_of"]) + timedelta(days=365)).isoformat()
        return [due for due in self.report["deadlines"] if not self.is_plan or due["date"] <= horizon]

    @property
    def rollback_gaps(self) -> dict[str, list[str]]:
        """Each reason why a rollback would be incomplete, with its hosts."""
        gaps = ((gap, host) for host, node in self.report["nodes"].items() for gap in node["no_way_back"])
        return {same[0][0]: [host for _, host in same] for same in grouped(gaps, lambda pair: pair[0])}

    @cached_property
    def median_seconds(self) -> dict[str, float]:
        """The median time cordoned, as `cordoned`, and the median of each of PARTS, over the cordoned nodes."""
        times: list[Any] = [node["seconds"] for node in self.report["nodes"].values() if node["seconds"]]
        return {key: median(each.get(key, 0) for each in times) for key in ("cordoned", *PARTS)} if times else {}

    @cached_property
    def timed(self) -> dict[str, list[Phase]]:
        """The phases of each node that has any, in the order in which the nodes began."""
        phases = {host: node["phases"] for host, node in self.report["nodes"].items() if node.get("phases")}
        return dict(sorted(phases.items(), key=lambda pair: pair[1][0]["start"]))

    @property
    def idle_gpu_hours(self) -> str:
        """The total as text. It is empty if no node was cordoned."""
        hours = sum(node.get("idle_gpu_hours", 0) for node in self.report["nodes"].values())
        return (
            ""
            if not self.timed
            else f"{hours:,.0f}"
            if hours >= 100
            else f"{hours:.1f}"
            if hours >= 1
            else f"{hours:.2f}"
        )

    @cached_property
    def evicted(self) -> dict[str, list[str]]:
        """The evicted pods, by host."""
        return {host: node["evicted"] for host, node in self.report["nodes"].items() if node.get("evicted")}

    @cached_property
    def awaited(self) -> dict[str, list[str]]:
        return {host: node["awaited"] for host, node in self.report["nodes"].items() if node.get("awaited")}

    @property
    def workloads(self) -> list[AffectedWorkload]:
        """The affected workloads, as planned. Once nodes have started, `evicted` and `awaited` replace them."""
        return [] if self.timed else self.report.get("workloads", [])

    @property
    def limits(self) -> str:
        """Says how many nodes may be unavailable. A pool is named only if its own limit is the lower one."""
        total = self.report["max_unavailable"] or 0
        pools = [
            f"{pool['max_unavailable']:,} of {name}"
            for name, pool in self.report.get("pools", {}).items()
            if pool["max_unavailable"] < min(total, pool["size"])
        ]
        return f"at most {counted(total, 'GPU node')} unavailable at once" + (
            f", and at most {some(pools, 4)}" if pools else ""
        )

    @property
    def cluster_versions(self) -> list[str]:
        versions = self.report["cluster"]["versions"] if self.report["cluster"] else {}
        first = ("kubernetes", "gpu_operator")
        keys = [key for key in first if key in versions] + sorted(versions.keys() - set(first))
        return [f"{component_name(key)} {versions[key]}" for key in keys]


def _move_key(step: Step) -> Hashable:
    return step["component"], step["action"], step["from"], step["to"]


def _step_key(step: Step) -> Hashable:
    return _move_key(step), step["reason"], step.get("diff"), *step.get("flavors", ())


def _urgency(group: FindingGroup) -> tuple[int, int, int, str]:
    return list(MARKS).index(group.mark), SEVERITIES.index(group.first["severity"]), -group.count, group.first["id"]
