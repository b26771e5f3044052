"""`report.md`: the report as the text of a change request. Long lists are cut; `report.json` has them whole."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from ...module_utils.phrases import counted, some
from ..model.report import Report
from .decision import decision_rows
from .digest import COLUMNS, MARKS, PARTS, Digest, FindingGroup, NodeGroup
from .words import STATUSES, component_name, duration, move, outcome_of, printable, shortened, size_of, step_name, title

_ROWS, _GROUPS, _NAMES, _VARIANTS, _DIFFS, _DIFF_LINES, _TEXT = 30, 15, 10, 3, 4, 80, 700
_ARROW = "\N{RIGHTWARDS ARROW}"

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
# Forges turn these into links, mentions, references and emoji, escaped or not.
_ACTIVE_WORD = re.compile(r"://|www\.|@|[#!]\d|(?<!\w):\w+:", re.IGNORECASE)


def report_md(report: Report) -> str:
    digest = Digest(report)
    sections = {
        "For approval": _decision(digest),
        "Nodes": _nodes(digest),
        "Steps": _steps(digest),
        "Config changes": _diffs(digest),
        "Cluster steps": _cluster_steps(report),
        "Waves": _waves(digest),
        "Workloads": _workloads(digest),
        "Drain forecast": _forecast(digest),
        "Time cordoned": _cordoned(digest),
        "Incomplete rollbacks": _rollback_gaps(digest),
        "Left for later": _later(report),
        "SELinux volumes": _selinux(report) if digest.shows_selinux else (),
        "Findings": _findings(digest),
        "Dates": _dates(digest),
    }
    blocks = [f"# {title(report)}", *_opening(digest)]
    for heading, section in sections.items():
        if content := [block for block in section if block]:
            blocks += [f"## {heading}", *content]
    return "\n\n".join(blocks) + "\n"


def text(value: object) -> str:
    """Escapes a value so that Markdown shows it as plain text. At the start of a line, add `_at_line_start`."""
    words = printable(shortened(str(value), _TEXT)).split()
    return " ".join(code(word) if _ACTIVE_WORD.search(word) else _MARKUP.sub(r"\\\g<0>", word) for word in words)


def _at_line_start(words: str) -> str:
    """Makes the result of `text` safe where it could begin a heading, a list or a rule."""
    return re.sub(r"^([0-9]*)([#+=-]|[.)](?= |$))", r"\1\\\2", words)


def code(value: object) -> str:
    content = printable(shortened(str(value), _TEXT))
    # A pipe ends a table's cell even within code, and its escape shows outside tables: so it stands between spans.
    if "|" in content:
        return "\\|".join(code(part) if part else "" for part in content.split("|"))
    fence, padding = _fence(content, 1), " " if "`" in content or not content.strip() else ""
    return f"{fence}{padding}{content}{padding}{fence}"


def _fence(content: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall(r"`+", content))])


def _names(names: Sequence[str], count: int = _NAMES) -> str:
    return some([*map(code, names[:count]), *names[count:]], count)


def _rest(items: Sequence[object], shown: int) -> str:
    return f"And {len(items) - shown:,} more in `report.json`." if len(items) > shown else ""


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Lays out a table of cells that are Markdown already, and cuts it at _ROWS."""
    body = list(rows)
    lines = (f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *body[:_ROWS]))
    return ["\n".join(lines), _rest(body, _ROWS)] if body else []


def _bullets(label: str, items: Sequence[object]) -> list[str]:
    return ["\n".join(f"- {label}: {text(item)}" for item in items[:_ROWS]), _rest(items, _ROWS)]


def _opening(digest: Digest) -> Iterator[str]:
    report = digest.report
    yield f"**{'Verdict' if report['verdict']['ok'] else 'Verdict (failed)'}:** {text(report['verdict']['headline'])}"
    facts = [f"Made {text(report['created'])}, evaluated as of {text(report['as_of'])}."]
    if cluster := report["cluster"]:
        versions = text(", ".join([counted(cluster["gpu_nodes"], "GPU node"), *digest.cluster_versions]))
        facts.append(f"Cluster {code(cluster['server'])}: {versions}.")
    if report["dry_run"] and report["playbook"] != "cluster_audit":
        facts.append("This run changed nothing.")
    has_work = "work" in digest.statuses or report["cluster_steps"]
    if report["playbook"] == "plan" and has_work and not report["error"] and not digest.marked("blocking"):
        facts.append(
            "To carry it out: `ansible-playbook -i INVENTORY gpufleet.rollout.upgrade -e rollout_plan=plan.json`"
        )
    yield "\n".join(f"- {fact}" for fact in facts)


def _decision(digest: Digest) -> Iterator[str]:
    def item(label: str, lines: list[str]) -> str:
        if len(lines) == 1:
            return f"- **{label}:** {text(lines[0])}"
        return "\n".join([f"- **{label}:**", *(f"  - {_at_line_start(text(line))}" for line in lines)])

    yield "\n".join(item(label, lines) for label, lines in decision_rows(digest, _ARROW).items())


def _nodes(digest: Digest) -> Iterator[str]:
    groups, timed = digest.node_groups, bool(digest.median_seconds)

    def row(group: NodeGroup) -> list[str]:
        who = f"{len(group.hosts):,}: {_names(group.hosts, 3)}"
        return [who, STATUSES[group.first["status"]], *map(text, group.versions(_ARROW)), *[group.cordoned] * timed]

    yield from _table(["Nodes", "Status", *COLUMNS.values(), *["Cordoned"] * timed], map(row, groups))
    yield from _table(
        ["Nodes", "Status", "Note"],
        (
            [_names(hosts, 3), STATUSES[group.first["status"]], text(note)]
            for group in groups
            for note, hosts in group.notes.items()
        ),
    )


def _steps(digest: Digest) -> Iterator[str]:
    groups = [group for group in digest.node_groups if group.first["steps"]]
    for group in groups[:_GROUPS]:
        yield f"**{counted(len(group.hosts), 'node')}, {group.disruption}:** {_names(group.hosts)}"
        yield "\n".join(
            f"{number}. **{text(f'{step_name(step)} {move(step, _ARROW)}')}**: {text(step['reason'])}"
            for number, step in enumerate(group.first["steps"], 1)
        )
    yield _rest(groups, _GROUPS)


def _diff(diff: str) -> str:
    lines = diff.splitlines()
    content = "\n".join(shortened(printable(line), _TEXT) for line in lines[:_DIFF_LINES])
    fence = _fence(content, 3)
    return f"{fence}diff\n{content}\n{fence}\n\n{_rest(lines, _DIFF_LINES)}".rstrip()


def _diffs(digest: Digest) -> Iterator[str]:
    for step, nodes in digest.diffs[:_DIFFS]:
        yield f"On {counted(nodes, 'node')}:"
        yield _diff(step["diff"])
    yield _rest(digest.diffs, _DIFFS)


def _cluster_steps(report: Report) -> Iterator[str]:
    for number, step in enumerate(report["cluster_steps"], 1):
        change = f"{component_name(step['component'])} {move(step, _ARROW)}"
        outcome = "" if report["dry_run"] else ", done" if step["done"] else ", not done"
        yield f"**{number}. {text(change)}** ({step['when']} the nodes{outcome}): {text(step['reason'])}"
        yield _diff(step["diff"]) if step.get("diff") else ""


def _waves(digest: Digest) -> Iterator[str]:
    if waves := digest.report["waves"]:
        yield f"The expected order, with {text(digest.limits)}. A node starts as soon as a slot is free."
        rows = ([str(number), f"{len(wave):,}", _names(wave)] for number, wave in enumerate(waves, 1))
        yield from _table(["Wave", "Nodes", "Hosts"], rows)


def _workloads(digest: Digest) -> Iterator[str]:
    rows = (
        [code(item["name"]), outcome_of(item), size_of(item), _names(item["hosts"], 3)] for item in digest.workloads
    )
    yield from _table(["Workload", "Will be", "Size", "Hosts"], rows)
    for heading, by_host in (("Evicted pods", digest.evicted), ("Awaited pods", digest.awaited)):
        yield from _table(["Host", heading], ([code(host), _names(pods)] for host, pods in by_host.items()))


def _forecast(digest: Digest) -> list[str]:
    rows = [
        [_names(each.subjects, 3), text(each.finding["message"]), text(each.finding["fix"])] for each in digest.forecast
    ]
    return _table(["Nodes", "What would block the drain", "Fix"], rows)


def _cordoned(digest: Digest) -> list[str]:
    seconds, columns = digest.median_seconds, {"cordoned": "median", **PARTS}
    header = [word.capitalize() for word in columns.values()]
    idle = [f"Idle GPU-hours in all: **{digest.idle_gpu_hours}**."] if digest.idle_gpu_hours else []
    return [*_table(header, [[duration(seconds[key]) for key in columns]] if seconds else []), *idle]


def _rollback_gaps(digest: Digest) -> Iterator[str]:
    rows = ([_names(hosts, 3), text(gap)] for gap, hosts in digest.rollback_gaps.items())
    yield from _table(["Nodes", "Why a rollback would be incomplete"], rows)


def _later(report: Report) -> list[str]:
    rows = (
        [
            text(f"{component_name(step['component'])} {move(step, _ARROW)}"),
            counted(len(step["hosts"]), "node") if step["hosts"] else "cluster",
            "a later run" if step["ours"] else "**your own tool**",
            text(step["reason"]),
        ]
        for step in report["later"]
    )
    return _table(["Step", "Where", "By", "Why"], rows)


def _selinux(report: Report) -> Iterator[str]:
    if selinux := report["selinux"]:
        conflicts = len(selinux.get("conflicts", ()))
        pointer = f" The findings describe {counted(conflicts, 'conflict')}." if conflicts else ""
        yield f"Verdict: **{text(selinux['verdict'])}**.{pointer}"
        for key, label in (("reasons", "Because"), ("missing", "Not verified"), ("assumptions", "Assumes")):
            yield from _bullets(label, selinux.get(key, ()))


def _finding(group: FindingGroup) -> str:
    lines = [f"- **{group.first['severity']}** {code(group.first['id'])}"]
    for variant in group.variants[:_VARIANTS]:
        item = variant.finding
        line = f"  - On {_names(variant.subjects, 3)}: {text(item['message'])}"
        if waiver := item.get("waived"):
            until = f" until {text(waiver['until'])}" if waiver["until"] else ""
            line += f" Waived{until}: {text(waiver['reason'])}"
        elif group.mark != "fixed":
            line += f" {text(item['fix'])}"
        lines.append(line)
    if rest := _rest(group.variants, _VARIANTS):
        lines.append(f"  - {rest}")
    return "\n".join(lines)


def _findings(digest: Digest) -> Iterator[str]:
    for mark, heading in MARKS.items():
        groups = [group for group in digest.marked(mark) if mark != "open" or group.first["component"] != "drain"]
        if groups:
            yield f"### {heading.capitalize()}"
            yield "\n".join(map(_finding, groups[:_ROWS]))
            yield _rest(groups, _ROWS)


def _dates(digest: Digest) -> list[str]:
    report = digest.report
    rows = (
        [
            text(due["date"]) + (" (passed)" if due["date"] < report["as_of"] else ""),
            text(due["event"]),
            counted(due["nodes"], "node") if due["nodes"] else "cluster",
        ]
        for due in digest.deadlines
    )
    return _table(["Date", "Event", "Concerns"], rows)
