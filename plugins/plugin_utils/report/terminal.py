"""A report as lines for a terminal: at most WIDTH columns, and about as many lines for 5,000 nodes as for 50.

The verdict's headline is printed after these lines, so what it says is left out of them.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from ...module_utils.phrases import counted, some
from ..model.plan import EXPECTED_DEFERRAL, AffectedWorkload
from ..model.report import Report
from ..model.steps import ReportedClusterStep
from .decision import decision_rows
from .digest import COLUMNS, MARKS, PARTS, Digest, FindingGroup, NodeGroup, grouped, version_cells
from .words import STATUSES, component_name, duration, fate, move, printable, shortened, size_of, step_name, title

WIDTH = 110
_GROUPS, _FINDINGS, _ROWS, _DIFFS, _DIFF_LINES, _FIXES = 10, 10, 6, 2, 30, 3

Item = TypeVar("Item")


def plan_lines(report: Report) -> list[str]:
    """What a run is about to do."""
    digest = Digest(report)
    return _joined(_heading(digest), _nodes(digest, with_steps=True), *_plan(digest), _later(report))


def summary_lines(report: Report) -> list[str]:
    """The end of every playbook. Empty for a run that stopped before it had read anything."""
    if not (report["nodes"] or report["findings"] or report["cluster"] or report["selinux"]):
        return []
    digest = Digest(report)
    if digest.marked("blocking"):
        return _joined(_heading(digest), _nodes(digest, with_steps=False), _other_blockers(digest))
    middle = _plan(digest) if report["dry_run"] else [_cordoned(digest), _pods(digest), _cluster_steps(report)]
    nodes = _nodes(digest, with_steps=report["dry_run"])
    return _joined(
        _heading(digest), nodes, *middle, _later(report), _selinux(report), _findings(digest), _settled(digest)
    )


def _joined(*sections: Iterable[str]) -> list[str]:
    filled = [lines for section in sections if (lines := list(section))]
    return [shortened(printable(line), WIDTH).rstrip() for lines in filled for line in ("", *lines)]


def _wrapped(text: str, first: str = "", indent: int | None = None, lines: int = 3) -> list[str]:
    return textwrap.wrap(
        printable(text[: WIDTH * lines + 1]),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * (len(first) if indent is None else indent),
        max_lines=lines,
        placeholder=" ...",
        break_on_hyphens=False,
    )


def _listing(heading: str, items: Sequence[Item], limit: int, show: Callable[[Item], Iterable[str]]) -> Iterator[str]:
    if items:
        yield heading
    for item in items[:limit]:
        yield from show(item)
    if len(items) > limit:
        yield f"  ... and {len(items) - limit:,} more in the report."


def _names(names: Sequence[str], room: int) -> str:
    """As many as fit."""
    shown = [printable(name) for name in names[:12]] + list(names[12:])
    fitting = (text for count in range(12, 0, -1) if len(text := some(shown, count)) <= room)
    return next(fitting, None) or some([shortened(shown[0], room - 16), *names[1:]], 1)


def _heading(digest: Digest) -> Iterator[str]:
    report = digest.report
    yield f"{title(report)}, as of {report['as_of']}"
    if cluster := report["cluster"]:
        facts = [counted(cluster["gpu_nodes"], "GPU node"), *digest.cluster_versions]
        yield from _wrapped(f"{cluster['server']}: {', '.join(facts)}", indent=2, lines=2)


def _nodes(digest: Digest, with_steps: bool) -> Iterator[str]:
    def key(node: Any) -> tuple[Any, ...]:
        return node["status"], version_cells(node), *map(step_name, node["steps"] if with_steps else ())

    groups = digest.nodes_by(key)
    if not groups:
        return
    shown = groups[:_GROUPS]
    header = ["Status", *COLUMNS.values(), "Cordoned" if any(group.cordoned for group in shown) else ""]
    rows = [[STATUSES[group.first["status"]], *group.versions(), group.cordoned] for group in shown]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: list[str]) -> str:
        return "  " + "  ".join(map(str.ljust, cells, widths)).rstrip()

    yield line(header)
    for group, row in zip(shown, rows, strict=True):
        yield f"{counted(len(group.hosts), 'node')}: {_names(group.hosts, WIDTH - 14)}"
        yield line(row)
        if with_steps and group.first["steps"]:
            yield from _wrapped(f"{group.disruption}: {', '.join(map(step_name, group.first['steps']))}", "    ", 6)
        yield from _notes(digest.report, group)
    if rest := groups[_GROUPS:]:
        yield f"... and {counted(sum(len(group.hosts) for group in rest), 'more node')} in the report."


def _notes(report: Report, group: NodeGroup) -> Iterator[str]:
    if group.first["status"] == "blocked":
        return
    notes = [(note, hosts) for note, hosts in group.notes.items() if note not in report["verdict"]["headline"]]
    # The drain forecast lists these.
    notes = [(note, hosts) for note, hosts in notes if not note.startswith(EXPECTED_DEFERRAL)]
    for note, hosts in notes[:2]:
        who = "" if len(hosts) == len(group.hosts) else f"{_names(hosts, 40)}: "
        yield from _wrapped(who + note, "    ")
    if len(notes) > 2:
        yield f"    ... and {counted(len(notes) - 2, 'more reason')} in the report."


def _plan(digest: Digest) -> list[Iterable[str]]:
    def reason(pair: tuple[Any, int]) -> list[str]:
        step, nodes = pair
        return _wrapped(f"{step_name(step)} {move(step)} on {counted(nodes, 'node')}: {step['reason']}", "  ", 4)

    def diff(pair: tuple[Any, int]) -> list[str]:
        return [f"  on {counted(pair[1], 'node')}:", *_diff(pair[0]["diff"])]

    def blocker(variant: Any) -> list[str]:
        return _wrapped(
            f"{_names(variant.subjects, 40)}: {variant.finding['message']} {variant.finding['fix']}", "  ", 4
        )

    def workload(item: AffectedWorkload) -> list[str]:
        return [f"  {fate(item)}: {shortened(item['name'], 60)}, {size_of(item)}"]

    return [
        _listing("Why", digest.moves, _ROWS, reason),
        _listing("Config changes", digest.diffs, _DIFFS, diff),
        _waves(digest),
        _listing("Workloads on those nodes", digest.workloads, _FINDINGS, workload),
        _listing("Drain forecast", digest.forecast, _ROWS, blocker),
        _cluster_steps(digest.report),
        _decision(digest),
    ]


def _decision(digest: Digest) -> Iterator[str]:
    """The rows that nothing above has."""
    rows = decision_rows(digest)
    for label in ("Kernel modules", "Kernel", "Sharing", "Hooks", "Expected", "When", "Newer builds"):
        if lines := [line.rstrip(".") for line in rows.get(label, ()) if not line.startswith("Stays")]:
            yield from _wrapped(f"{label}: {'; '.join(lines)}", indent=2)


def _diff(text: str) -> list[str]:
    lines = text.splitlines()
    more = [f"... and {counted(len(lines) - _DIFF_LINES, 'more line')} in the report."]
    return [f"    {line}" for line in lines[:_DIFF_LINES] + (more if len(lines) > _DIFF_LINES else [])]


def _waves(digest: Digest) -> Iterator[str]:
    def wave(pair: tuple[int, list[str]]) -> list[str]:
        return [f"  {pair[0]}. {counted(len(pair[1]), 'node')}: {_names(pair[1], WIDTH - 20)}"]

    return _listing(f"Expected order, with {digest.budgets}", list(enumerate(digest.report["waves"], 1)), _ROWS, wave)


def _cluster_steps(report: Report) -> Iterator[str]:
    def show(step: ReportedClusterStep) -> list[str]:
        change = f"{component_name(step['component'])} {move(step)}"
        if report["verdict"]["headline"] and not report["dry_run"]:
            return _wrapped(f"{change}: {'done' if step['done'] else 'not done'}", "  ", 4)
        return _wrapped(f"{change}, {step['when']} the nodes: {step['reason']}", "  ", 4)

    return _listing("Cluster steps", report["cluster_steps"], _ROWS, show)


def _later(report: Report) -> Iterator[str]:
    def show(step: Any) -> list[str]:
        where = f" on {counted(len(step['hosts']), 'node')}" if step["hosts"] else ""
        whose = "in a later run" if step["ours"] else "not ours: use your own tool"
        return _wrapped(f"{component_name(step['component'])} {move(step)}{where} ({whose})", "  ", 4)

    return _listing("Left for later, in this order", report["later"], _ROWS, show)


def _cordoned(digest: Digest) -> Iterator[str]:
    if seconds := digest.median_seconds:
        parts = ", ".join(f"{word} {duration(seconds[key])}" for key, word in PARTS.items())
        yield from _wrapped(f"Median time cordoned: {duration(seconds['cordoned'])} ({parts})", indent=2)
    if digest.idle_gpu_hours:
        yield f"Idle GPU-hours in all: {digest.idle_gpu_hours}"


def _pods(digest: Digest) -> Iterator[str]:
    for word, by_host in (("Evicted", digest.evicted), ("Waited for", digest.awaited)):
        if pods := [pod for pods in by_host.values() for pod in pods]:
            yield f"{word} {counted(len(pods), 'pod')}: {_names(pods, WIDTH - 26)}"


def _selinux(report: Report) -> list[str]:
    is_news = "SELinux volumes" not in report["verdict"]["headline"]
    return [f"SELinux volumes: {report['selinux']['verdict']}"] if report["selinux"] and is_news else []


def _finding(group: FindingGroup) -> Iterator[str]:
    """Wordings that share their fix are told once."""
    by_fix = grouped(group.variants, lambda variant: variant.finding["fix"])
    for number, (variant, *similar) in enumerate(by_fix[:_FIXES], 1):
        item, unseen = variant.finding, len(similar) + sum(map(len, by_fix[_FIXES:])) * (number == _FIXES)
        start = f"  {item['severity']:<8}{item['id']}: "
        others = f" (and {unseen:,} similar)" if unseen else ""
        yield start + _names(variant.subjects, max(WIDTH - len(start + others), 30)) + others
        yield from _wrapped(f"{item['message']} {item['fix']}", " " * 10, lines=6)


def _other_blockers(digest: Digest) -> Iterator[str]:
    headline = digest.report["verdict"]["headline"]
    groups = [
        FindingGroup(group.mark, variants)
        for group in digest.marked("blocking")
        if (variants := [variant for variant in group.variants if variant.finding["message"] not in headline])
    ]
    return _listing("Further blockers", groups, _FINDINGS, _finding)


def _findings(digest: Digest) -> Iterator[str]:
    groups = [group for group in digest.marked("open") if group.first["component"] != "drain"]
    is_audit = digest.report["playbook"] in ("audit", "cluster_audit")
    return _listing("Findings" if is_audit else "Findings that remain", groups, _FINDINGS, _finding)


def _settled(digest: Digest) -> Iterator[str]:
    for mark in ("fixed", "waived"):
        if groups := digest.marked(mark):
            ids = [f"{group.first['id']} ({group.count:,})" for group in groups]
            yield from _wrapped(f"{MARKS[mark].capitalize()}: {some(ids, 12)}", indent=2, lines=5)
