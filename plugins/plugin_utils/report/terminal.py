"""A report as one screen of text: WIDTH columns and about HEIGHT lines, for 5,000 nodes as for 50.

What the user has to act on comes first. The verdict is printed after these lines, so they do not repeat it.
"""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ...module_utils.phrases import counted, some
from ..model.plan import EXPECTED_DEFERRAL
from ..model.report import Report, ReportNode
from ..model.steps import ReportedClusterStep
from .decision import decision_rows
from .digest import COLUMNS, PARTS, Digest, FindingGroup, NodeGroup, grouped, version_cells
from .words import STATUSES, component_name, duration, move, outcome_of, printable, shortened, title

# Ansible's banners, the verdict and the recap take about ten lines more.
WIDTH, HEIGHT = 120, 35
_NODE_ROWS, _NOTES, _FIXES, _DIFFS, _DIFF_LINES = 6, 3, 3, 2, 30
_DECISIONS = ("Maintenance", "Kernel modules", "Kernel", "Sharing", "Hooks", "Expected", "When", "Newer versions")
# A heading, its findings, and whether every id has to be named even if that takes more than the screen.
_Section = tuple[str, Sequence[FindingGroup], bool]


def plan_lines(report: Report, with_diffs: bool = False) -> list[str]:
    """What a run is about to do. Its findings come at the end of the run."""
    digest = Digest(report)
    heading, nodes, facts = list(_heading(digest)), list(_nodes(digest, is_plan=True)), list(_plan_facts(digest))
    findings = _findings([_drains(digest)], _room(heading, nodes, facts))
    return _joined(heading, findings, nodes, facts, _diffs(digest) if with_diffs else ())


def summary_lines(report: Report, with_diffs: bool = False) -> list[str]:
    """The end of every playbook. Empty for a run that stopped before it had read anything."""
    if not (report["nodes"] or report["findings"] or report["cluster"] or report["selinux"]):
        return []
    digest = Digest(report)
    is_blocked = bool(digest.marked("blocking"))
    is_plan = digest.is_plan and not is_blocked
    heading, nodes = list(_heading(digest)), list(_nodes(digest, is_plan))
    facts = [] if is_blocked else [*(_plan_facts if is_plan else _run_facts)(digest), *_other_facts(digest)]
    findings = _findings(_blockers(digest) if is_blocked else _by_urgency(digest), _room(heading, nodes, facts))
    if not (report["dry_run"] or is_blocked):
        # After a run, the first question is which nodes failed.
        return _joined(heading, nodes, facts, findings)
    return _joined(heading, findings, nodes, facts, _diffs(digest) if is_plan and with_diffs else ())


def _room(*sections: Sequence[str]) -> int:
    """How many lines these sections leave for the findings."""
    return HEIGHT - 1 - sum(len(lines) + 1 for lines in sections if lines)


def _joined(*sections: Iterable[str]) -> list[str]:
    filled = [lines for section in sections if (lines := list(section))]
    return [shortened(printable(line), WIDTH).rstrip() for lines in filled for line in ("", *lines)]


def _wrapped(text: str, indent: int = 0, lines: int | None = 2) -> list[str]:
    return textwrap.wrap(
        printable(text if lines is None else text[: WIDTH * lines + 1]),
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        max_lines=lines,
        placeholder=" ...",
        break_on_hyphens=False,
    )


def _names(names: Sequence[str], room: int) -> str:
    """As many names as fit into `room` columns, and how many are left out."""
    shown = [printable(name) for name in names[:12]] + list(names[12:])
    fitting = (text for count in range(12, 0, -1) if len(text := some(shown, count)) <= room)
    return next(fitting, None) or some([shortened(shown[0], max(room - 14, 20)), *names[1:]], 1)


def _heading(digest: Digest) -> Iterator[str]:
    report = digest.report
    yield f"{title(report)}, as of {report['as_of']}"
    if cluster := report["cluster"]:
        facts = [counted(cluster["gpu_nodes"], "GPU node"), *digest.cluster_versions[:2]]
        yield f"{shortened(cluster['server'], 60)}: {', '.join(facts)}"


def _nodes(digest: Digest, is_plan: bool) -> Iterator[str]:
    """One row for the nodes with the same status and versions, then the nodes' notes."""
    groups = digest.nodes_by(lambda node: (node["status"], version_cells(node), is_plan and _disruption_key(node)))
    if not groups:
        return
    # The largest group of each status has a row, however many others there are.
    firsts = [same[0] for same in grouped(groups, lambda group: group.first["status"])]
    others = [group for group in groups if not any(group is first for first in firsts)]
    left_out = others[max(_NODE_ROWS - len(firsts), 0) :]
    hidden = {id(group) for group in left_out}
    shown = [group for group in groups if id(group) not in hidden]
    yield from _table(shown, is_plan)
    if left_out:
        statuses = ", ".join(dict.fromkeys(STATUSES[group.first["status"]] for group in left_out))
        yield f"And {counted(sum(len(group.hosts) for group in left_out), 'node')} with other versions ({statuses})."
    yield from _notes(digest, groups)


def _disruption_key(node: ReportNode) -> tuple[bool, bool]:
    return bool(node["drains"]), bool(node["reboots"])


def _table(groups: Sequence[NodeGroup], is_plan: bool) -> Iterator[str]:
    def effort(group: NodeGroup) -> str:
        if not is_plan:
            return group.cordoned
        return "reboot" if group.first["reboots"] else "drain" if group.first["drains"] else ""

    label = ("Needs" if is_plan else "Cordoned") if any(map(effort, groups)) else ""
    header = ["Nodes", "Status", *COLUMNS.values(), label]
    rows = [[f"{len(each.hosts):,}", STATUSES[each.first["status"]], *each.versions(), effort(each)] for each in groups]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for cells, hosts in zip([header, *rows], [["Such as"], *(group.hosts for group in groups)], strict=True):
        line = "".join(cell.ljust(width + 2) for cell, width in zip(cells, widths, strict=True) if width)
        lists = (", ".join(hosts[:count]) for count in range(4, 0, -1))
        yield line + next((names for names in lists if len(line + names) <= WIDTH), hosts[0])


def _notes(digest: Digest, groups: Sequence[NodeGroup]) -> Iterator[str]:
    """Why nodes failed or were left out. The findings already say what blocks a plan or a drain."""
    hosts_by_note: dict[str, list[str]] = {}
    for group in (group for group in groups if group.first["status"] != "blocked"):
        for note, hosts in group.notes.items():
            if note not in digest.report["verdict"]["headline"] and not note.startswith(EXPECTED_DEFERRAL):
                hosts_by_note.setdefault(note, []).extend(hosts)
    notes = list(hosts_by_note.items())
    for note, hosts in notes[:_NOTES]:
        yield from _wrapped(f"{_names(hosts, 40)}: {note}", lines=3)
    if rest := [host for _, hosts in notes[_NOTES:] for host in hosts]:
        yield f"The report has the reasons for {_names(rest, WIDTH - 40)}."


def _plan_facts(digest: Digest) -> Iterator[str]:
    report = digest.report
    yield from _cluster_steps(report, lambda step: f"{step['when']} the nodes")
    if report["waves"]:
        order = f"Order: {counted(len(report['waves']), 'wave')}, with {digest.limits}"
        yield order if len(order) <= WIDTH else f"{order.partition(', and ')[0]}, and lower limits for some pools"
    if outcomes := Counter(map(outcome_of, digest.workloads)):
        yield f"Workloads on those nodes: {', '.join(f'{number:,} {word}' for word, number in outcomes.items())}"
    if changed := sum(any(step.get("diff") for step in node["steps"]) for node in report["nodes"].values()):
        yield f"Config changes: on {counted(changed, 'node')}. The report shows them, and so does --diff."
    rows = decision_rows(digest)
    rows["Maintenance"] = [
        line.removeprefix("Maintenance ") for line in rows.get("Changes", ()) if line.startswith("Maintenance ")
    ]
    for label in _DECISIONS:
        if lines := [line.rstrip(".") for line in rows.get(label, ()) if not line.startswith("Stays")]:
            yield from _wrapped(f"{label}: {'. '.join(lines)}", lines=3)


def _run_facts(digest: Digest) -> Iterator[str]:
    yield from _cluster_steps(digest.report, lambda step: "done" if step["done"] else "not done")
    if seconds := digest.median_seconds:
        parts = ", ".join(f"{word} {duration(seconds[key])}" for key, word in PARTS.items())
        yield from _wrapped(f"Median time cordoned: {duration(seconds['cordoned'])} ({parts})")
    if digest.idle_gpu_hours:
        yield f"Idle GPU-hours in all: {digest.idle_gpu_hours}"
    for word, by_host in (("Evicted", digest.evicted), ("Waited for", digest.awaited)):
        if pods := [pod for pods in by_host.values() for pod in pods]:
            yield f"{word} {counted(len(pods), 'pod')}: {_names(pods, WIDTH - 26)}"


def _cluster_steps(report: Report, remark: Callable[[ReportedClusterStep], str]) -> list[str]:
    steps = [f"{component_name(step['component'])} {move(step)} ({remark(step)})" for step in report["cluster_steps"]]
    return _wrapped(f"Cluster steps: {', '.join(steps)}", lines=4) if steps else []


def _other_facts(digest: Digest) -> Iterator[str]:
    report = digest.report
    if later := [_later_step(step) for step in report["later"]]:
        yield from _wrapped(f"Left for later: {some(later, 3)}", lines=3)
    parts = []
    if fixed := digest.marked("fixed"):
        parts.append(f"Fixed by the plan: {counted(sum(group.count for group in fixed), 'finding')}")
    if waived := digest.marked("waived"):
        parts.append(f"Waived: {_names(_ids(waived), 50)}")
    if report["selinux"] and "SELinux volumes" not in report["verdict"]["headline"]:
        parts.append(f"SELinux volumes: {report['selinux']['verdict']}")
    yield from _wrapped(". ".join(parts))


def _later_step(step: Any) -> str:
    where = f" on {counted(len(step['hosts']), 'node')}" if step["hosts"] else ""
    whose = "in a later run" if step["ours"] else "with your own tool"
    return f"{component_name(step['component'])} {move(step)}{where} ({whose})"


def _diffs(digest: Digest) -> Iterator[str]:
    for step, nodes in digest.diffs[:_DIFFS]:
        lines = step["diff"].splitlines()
        yield f"Config change on {counted(nodes, 'node')}:"
        yield from (f"  {line}" for line in lines[:_DIFF_LINES])
        if len(lines) > _DIFF_LINES:
            yield f"  ... and {counted(len(lines) - _DIFF_LINES, 'more line')} in the report."
    if len(digest.diffs) > _DIFFS:
        yield f"... and {counted(len(digest.diffs) - _DIFFS, 'more config change')} in the report."


def _open(digest: Digest, *severities: str) -> list[FindingGroup]:
    drains = _drains(digest)[1]
    groups = (group for group in digest.marked("open") if group.first["severity"] in severities)
    return [group for group in groups if not any(group is drain for drain in drains)]


def _drains(digest: Digest) -> _Section:
    groups = [group for group in digest.marked("open") if group.first["id"].startswith("drain-")]
    return "Drains that need a decision", groups, True


def _by_urgency(digest: Digest) -> list[_Section]:
    is_audit = digest.report["playbook"] in ("audit", "cluster_audit")
    which = "" if is_audit else " that the plan does not fix" if digest.is_plan else " that remain"
    return [
        (f"Errors{which}", _open(digest, "error"), True),
        _drains(digest),
        (f"Warnings{which}", _open(digest, "warning"), False),
        ("For information", _open(digest, "info"), False),
    ]


def _blockers(digest: Digest) -> list[_Section]:
    """The blockers that the verdict does not quote, one entry for each way to fix them, and the other errors."""
    headline, groups = digest.report["verdict"]["headline"], []
    for group in digest.marked("blocking"):
        unquoted = (variant for variant in group.variants if variant.finding["message"] not in headline)
        by_fix = grouped(unquoted, lambda variant: variant.finding["fix"])
        by_fix[_FIXES - 1 :] = filter(None, [[variant for same in by_fix[_FIXES - 1 :] for variant in same]])
        groups += [FindingGroup(group.mark, variants) for variants in by_fix]
    return [("Further blockers", groups, True), ("Errors that do not block", _open(digest, "error"), True)]


def _findings(sections: Sequence[_Section], room: int) -> list[str]:
    """Spells out as many findings as fit into `room` lines, and at least one. The others are named by id."""
    total = sum(len(groups) for _, groups, _ in sections)
    layouts = (list(_layout(sections, count)) for count in range(min(total, room), 1, -1))
    return next((lines for lines in layouts if len(lines) <= room), None) or list(_layout(sections, 1))


def _layout(sections: Sequence[_Section], count: int) -> Iterator[str]:
    for heading, groups, is_complete in sections:
        in_full, named = groups[:count], _ids(groups[count:])
        count -= len(in_full)
        if in_full:
            yield f"{heading}:"
            yield from (line for group in in_full for line in _finding(group))
        if named:
            label, indent = ("Also", 2) if in_full else (heading, 0)
            ids = ", ".join(named) if is_complete else _names(named, WIDTH - indent - len(label) - 2)
            yield from _wrapped(f"{label}: {ids}", indent, lines=None)


def _ids(groups: Iterable[FindingGroup]) -> list[str]:
    """Each id, with its one subject or with their number."""

    def whom(group: FindingGroup) -> str:
        subject = group.variants[0].subjects[0]
        return subject if group.count == 1 and 0 < len(subject) <= 24 else f"{group.count:,}"

    return [f"{group.first['id']} ({whom(group)})" for group in groups]


def _finding(group: FindingGroup) -> list[str]:
    """The commonest wording of a finding, with its fix."""
    subjects, item = group.variants[0].subjects, group.first
    similar = f" And {group.count - len(subjects):,} similar." if group.count > len(subjects) else ""
    whom = f" ({_names(subjects, 70 if len(subjects) == 1 else 36)})" if subjects[0] else ""
    return _wrapped(f"{item['id']}{whom}: {shortened(item['message'], 450)} {item['fix']}{similar}", 2, lines=10)
