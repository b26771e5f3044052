"""Puts the audit, the plan and what then happened into one report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import date
from itertools import product
from typing import Literal, cast

from ...module_utils.findings import Finding, is_blocking, worst_first
from ...module_utils.node.components import CHANGE_ORDER, COMPONENTS
from ...module_utils.node.facts import GpuFacts, NodeFacts
from ..audit import about, audit, waived
from ..audit.fleet import CLUSTER, drift
from ..audit.reboots import KERNEL_PENDING, REBOOT_REQUESTED
from ..containerd.faults import REPAIRABLE
from ..fleet import Fleet, Node, node_versions
from ..matrix import Matrix, deadlines
from ..model.documents import SCHEMA
from ..model.plan import NodePlan, end_versions
from ..model.report import NodeStatus, Playbook, Report, ReportDeadline, ReportFinding, ReportGpu, ReportNode, Versions
from ..model.steps import shown
from ..plan import Planned
from .digest import grouped

# The audit's own findings, and the component or action whose step fixes each.
_FIXED_BY = {
    **dict.fromkeys(("cdi-missing", "cdi-stale", "cdi-lost-at-reboot"), "refresh"),
    **dict.fromkeys(("driver-mismatch", "node-reboot-owed", KERNEL_PENDING, REBOOT_REQUESTED), "reboot"),
    **dict.fromkeys(("gpu-recovery-action", "gpu-fatal-xid"), "reboot"),
    **dict.fromkeys(("driver-missing", "driver-packages-out-of-step", "driver-packages-missing"), "driver"),
    **dict.fromkeys(("toolkit-missing", "toolkit-packages-out-of-step"), "toolkit"),
    **{f"{component}-not-pinned": component for component in CHANGE_ORDER},
    "gpu-operator-pods-outdated": "gpu_operator",
    **dict.fromkeys(("node-unfinished", "node-waiting"), "verify"),
}


def empty_report(playbook: Playbook, dry_run: bool, created: str, as_of: date) -> Report:
    return Report(
        schema=SCHEMA,
        kind="report",
        playbook=playbook,
        dry_run=dry_run,
        created=created,
        as_of=as_of.isoformat(),
        verdict={"ok": False, "headline": ""},
        error=None,
        cluster=None,
        findings=[],
        nodes={},
        max_unavailable=None,
        waves=[],
        cluster_steps=[],
        later=[],
        deadlines=[],
        selinux=None,
    )


def add_fleet(report: Report, fleet: Fleet, planned: Planned | None) -> None:
    findings = audit(fleet)
    worst = {item["subject"]: item["severity"] for item in reversed(worst_first(findings)) if "waived" not in item}
    for host, node in fleet.nodes.items():
        severity = worst.get(host, "info")
        status: NodeStatus = "unknown" if node.facts is None else "ok" if severity == "info" else severity
        report["nodes"][host] = _node(fleet.matrix, node, status, planned.plan["nodes"][host] if planned else None)
    report["findings"] = _merged(fleet, findings, planned)
    add_cluster(report, fleet)
    if planned:
        plan = planned.plan
        report["max_unavailable"], report["waves"], report["later"] = (
            plan["max_unavailable"],
            plan["waves"],
            plan["later"],
        )
        report["pools"], report["workloads"] = plan["pools"], plan["workloads"]
        report["hooks"], report["conditions"] = plan["hooks"], plan["conditions"]
        if "forecast" in plan:
            report["forecast"] = plan["forecast"]
        report["cluster_steps"] = [
            {**shown(item), "when": when, "done": False} for when in ("before", "after") for item in plan[when]
        ]
        for host, entry in plan["nodes"].items():
            if "sharing" in entry:
                report["nodes"][host]["sharing"] = entry["sharing"]


def add_cluster(report: Report, fleet: Fleet) -> None:
    scan = fleet.snapshot["scan"]
    report["selinux"] = dict(scan["selinux"]) if scan else None
    report["deadlines"] = _deadlines(fleet)
    if fleet.cluster:
        versions = {key: value for key, value in fleet.stack.items() if key in fleet.matrix.components}
        report["cluster"] = {"server": fleet.cluster["server"], "gpu_nodes": fleet.size, "versions": versions}


def versions_of(facts: NodeFacts) -> Versions:
    versions, specs = node_versions(facts), facts["cdi"]["specs"]
    known = {name: versions.get(name) for name in COMPONENTS if name in facts}
    return {**known, "cdi": bool(specs) and not any(spec["stale"] for spec in specs)}


def distinct(findings: Iterable[Finding]) -> list[ReportFinding]:
    """Drops duplicate findings, and sorts the rest worst first. Of two duplicates, the first one's flags stay."""
    seen: dict[tuple[str, str, str], Finding] = {}
    for item in findings:
        seen.setdefault((item["id"], item["subject"], item["message"]), item)
    ordered: list[ReportFinding] = worst_first(seen.values())  # type: ignore[assignment]
    return sorted(ordered, key=lambda item: not item.get("blocks"))


def _merged(fleet: Fleet, findings: list[Finding], planned: Planned | None) -> list[ReportFinding]:
    if planned is None:
        return distinct(findings)
    added: list[Finding] = [_marked(item, "blocks") if is_blocking(item) else item for item in planned.findings]
    found = {items[0]["subject"]: _ids(items) for items in grouped(planned.findings, lambda item: item["subject"])}
    fixed = {host: _fixed(fleet, planned, host, found.get(host, set())) for host in planned.remaining}
    for host, drift_id in _ended_drift(fleet, planned):
        fixed.setdefault(host, set()).add(drift_id)
    # Equal stacks share one list.
    ends = [item for items in {id(items): items for items in planned.remaining.values()}.values() for item in items]
    remaining = {
        host: items for host, items in planned.remaining.items() if planned.plan["nodes"][host]["status"] == "work"
    }
    if planned.plan["before"] or planned.plan["after"]:
        fixed[CLUSTER] = _ids(fleet.evaluate(fleet.stack)) - _ids(ends)
        remaining[CLUSTER] = ends
    marked = [
        _marked(item, "fixed_by_plan") if item["id"] in fixed.get(item["subject"], ()) else item for item in findings
    ]
    return distinct([*added, *_as_afterwards(fleet, marked, remaining)])


def _as_afterwards(fleet: Fleet, findings: list[Finding], remaining: dict[str, list[Finding]]) -> list[Finding]:
    """Rewords each finding that outlasts the plan, so that it names the planned versions and not the present ones."""
    kept: list[Finding] = []
    reworded: list[Finding] = []
    for item in findings:
        later = [end for end in remaining.get(item["subject"], ()) if end["id"] == item["id"]]
        if later and all(end["message"] != item["message"] for end in later):
            reworded += about(item["subject"], later)
        else:
            kept.append(item)
    return [*kept, *waived(fleet, reworded)]


def _ids(findings: Iterable[Finding]) -> set[str]:
    return {item["id"] for item in findings}


def _marked(item: Finding, mark: Literal["blocks", "fixed_by_plan"]) -> ReportFinding:
    return cast(ReportFinding, {**item, mark: True})


def _fixed(fleet: Fleet, planned: Planned, host: str, found_by_plan: set[str]) -> set[str]:
    entry = planned.plan["nodes"][host]
    if entry["status"] != "work":
        return set()
    touched = {name for item in entry["steps"] for name in (item["component"], item["action"])}
    fixed = _ids(fleet.evaluate(fleet.nodes[host].stack)) - _ids(planned.remaining[host])
    if "configure" in touched and planned.plan["goal"] == "upgrade":
        fixed |= REPAIRABLE - found_by_plan
    return fixed | {id for id, remedy in _FIXED_BY.items() if remedy in touched and planned.plan["goal"] == "upgrade"}


def _ended_drift(fleet: Fleet, planned: Planned) -> set[tuple[str, str]]:
    """Each host and drift id that has no drift after the plan.

    That includes a node that does not change, if most nodes of its class move to its version.
    """
    stacks = {
        host: {**fleet.nodes[host].stack, **(end_versions(entry["steps"]) if entry["status"] == "work" else {})}
        for host, entry in planned.plan["nodes"].items()
        if fleet.nodes[host].facts
    }
    left = {(item["subject"], item["id"]) for item in drift(fleet, stacks)}
    return set(product(stacks, (f"{component}-drift" for component in CHANGE_ORDER))) - left


def _node(matrix: Matrix, node: Node, status: NodeStatus, entry: NodePlan | None) -> ReportNode:
    before = versions_of(node.facts) if node.facts else None
    if before and "toolkit" in node.from_operator:
        before["toolkit"] = node.stack.get("toolkit")
    return ReportNode(
        node=node.k8s_node["name"] if node.k8s_node else None,
        groups=node.groups,
        status=entry["status"] if entry else status,
        note=entry["note"] if entry else node.error or "",
        system=node.system if node.facts else None,
        gpus=[_gpu(matrix, gpu) for gpu in node.facts["gpus"]] if node.facts else [],
        before=before,
        after=_planned_versions(node, before, entry) if before and entry else None,
        steps=entry["steps"] if entry else [],
        drains=bool(entry and entry["drains"]),
        reboots=bool(entry and entry["reboots"]),
        wave=entry["wave"] if entry else None,
        no_way_back=entry["no_way_back"] if entry else [],
        seconds=None,
    )


def _planned_versions(node: Node, before: Versions, entry: NodePlan) -> Versions:
    after, journal = before.copy(), node.known["journal"]
    for item in entry["steps"]:
        if item["component"] in COMPONENTS:
            after[item["component"]] = item["to"]
        elif item["component"] == "cdi":
            after["cdi"] = True
        elif item["action"] == "restore" and journal:
            after["cdi"] = journal["before"]["cdi"]
    return after


def _gpu(matrix: Matrix, gpu: GpuFacts) -> ReportGpu:
    known = matrix.gpu(f"10de:{gpu['device_id']}")
    capable = gpu["mig_mode"] != "unsupported" if gpu["mig_mode"] else known.mig if known else None
    return {
        **gpu,
        "model": gpu["model"] or (known.model if known else None),
        "generation": known.generation if known else None,
        "mig_capable": capable,
    }


def _deadlines(fleet: Fleet) -> list[ReportDeadline]:
    counts: Counter[tuple[str, str, str]] = Counter()
    versions = Counter(
        (component, node.stack[component])
        for node in fleet.nodes.values()
        for component in CHANGE_ORDER
        if component in node.stack
    )
    for stack, nodes in [(fleet.stack, 0), *(({key: version}, n) for (key, version), n in versions.items())]:
        # Dates that have passed belong on the timeline too, so ask from the beginning.
        for due in deadlines(fleet.matrix, stack, date.min):
            counts[due["date"], due["component"], due["event"]] += nodes
    return [
        ReportDeadline(date=day, component=component, event=event, nodes=nodes)
        for (day, component, event), nodes in sorted(counts.items())
    ]
