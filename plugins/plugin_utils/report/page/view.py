"""The figures and positions that the page shows, so that its templates only lay them out."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

from ....module_utils.findings import SEVERITIES
from ....module_utils.phrases import counted
from ...model.report import NodeStatus, ReportDeadline, ReportNode
from ..decision import decision_rows
from ..digest import MARKS, Digest, NodeGroup, grouped, version_cells
from ..inventory import mig_layout
from ..words import PHASE_NAMES, STATUSES, component_name, duration, printable, rough_duration
from .phases import PhaseChart

_SOON_DAYS = 180


@dataclass(frozen=True)
class Figure:
    value: str
    label: str
    tone: str = ""


@dataclass(frozen=True)
class Due:
    """A date on the timeline. Positions are percentages of its width."""

    deadline: ReportDeadline
    position: float
    distance: str
    tone: str


@dataclass(frozen=True)
class GpuClass:
    model: str
    generation: str
    gpus: int
    nodes: int
    mig_capable: bool | None
    mig_enabled: int


class Page:
    def __init__(self, digest: Digest) -> None:
        self._digest, self._report = digest, digest.report
        self._as_of = date.fromisoformat(self._report["as_of"])
        self.decision = decision_rows(digest, "\N{RIGHTWARDS ARROW}")
        self.chart = PhaseChart(digest)

    @property
    def tone(self) -> str:
        if not self._report["verdict"]["ok"] or self._digest.marked("blocking"):
            return "bad"
        selinux = (self._report["selinux"] or {}).get("verdict", "safe")
        has_gaps = selinux != "safe" or self._digest.statuses.keys() & {"unknown", "deferred"}
        return "warn" if self._open["error"] or has_gaps else "good"

    @cached_property
    def _open(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for group in (*self._digest.marked("blocking"), *self._digest.marked("open")):
            counts[group.first["severity"]] += group.count
        return counts

    @property
    def figures(self) -> list[Figure]:
        report, digest, nodes = self._report, self._digest, self._report["nodes"].values()
        if not nodes and not report["findings"]:
            return []
        figures = []
        if nodes:
            gpus = sum(len(node["gpus"]) for node in nodes)
            figures.append(Figure(f"{len(nodes):,}", f"{_noun(len(nodes), 'node')}, with {counted(gpus, 'GPU')}"))
        for status in ("work", "done"):
            if count := digest.statuses.get(status):
                figures.append(Figure(f"{count:,}", STATUSES[status], "work" if status == "work" else "good"))
        if self.decision and (forecast := report.get("forecast")):
            figures.append(Figure(rough_duration(forecast["seconds"]), "expected"))
            figures.append(Figure(f"{forecast['gpu_hours']:,g}", "GPU-hours out of service"))
        if seconds := digest.median_seconds:
            figures.append(Figure(duration(seconds["cordoned"]), "median time cordoned"))
        if digest.idle_gpu_hours:
            figures.append(Figure(digest.idle_gpu_hours, "idle GPU-hours"))
        if fixed := sum(group.count for group in digest.marked("fixed")):
            figures.append(Figure(f"{fixed:,}", f"{_noun(fixed, 'finding')} that the plan fixes", "good"))
        for severity, tone in (("error", "bad"), ("warning", "warn")):
            count = self._open[severity]
            figures.append(Figure(f"{count:,}", f"open {_noun(count, severity)}", tone if count else ""))
        return figures

    @cached_property
    def troubles(self) -> list[tuple[list[str], NodeStatus, str]]:
        """What stopped the plan or a node: whom it is about, their status, and why."""
        blockers = (variant for group in self._digest.marked("blocking") for variant in group.variants)
        troubles: list[tuple[list[str], NodeStatus, str]] = [
            (each.subjects, "blocked", f"{each.finding['message']} {each.finding['fix']}") for each in blockers
        ]
        for group in self._digest.nodes_by(lambda node: (node["status"], node["note"])):
            if group.first["status"] in ("failed", "rolled_back", "in_progress", "deferred"):
                troubles.append((group.hosts, group.first["status"], group.first["note"]))
        return troubles

    @cached_property
    def grid(self) -> list[NodeGroup]:
        """One row for each set of versions, the largest first and the unread last."""
        rows = self._digest.nodes_by(version_cells)
        return sorted(rows, key=lambda row: (row.first["before"] is None, -len(row.hosts)))

    @cached_property
    def places(self) -> dict[str, tuple[int, int]]:
        """By host: its number, and that of its group. The page's links hold these, never a name."""
        pairs = ((host, number) for number, group in enumerate(self._digest.node_groups) for host in group.hosts)
        return {host: (number, group) for number, (host, group) in enumerate(pairs)}

    @cached_property
    def _span(self) -> tuple[date, date]:
        years = [self._as_of.year, *(date.fromisoformat(due["date"]).year for due in self._digest.deadlines)]
        return date(min(years), 1, 1), date(max(years), 12, 31)

    def _position(self, day: date) -> float:
        start, end = self._span
        return round(100 * (day - start).days / (end - start).days, 2)

    @property
    def today(self) -> float:
        return self._position(self._as_of)

    @property
    def years(self) -> list[tuple[int, float]]:
        start, end = self._span
        every = (end.year - start.year) // 6 + 1
        return [(year, self._position(date(year, 1, 1))) for year in range(start.year, end.year + 1, every)]

    @property
    def timeline(self) -> list[Due]:
        result = []
        for deadline in self._digest.deadlines:
            day = date.fromisoformat(deadline["date"])
            days = (day - self._as_of).days
            tone = "bad" if days < 0 else "warn" if days <= _SOON_DAYS else "good"
            result.append(Due(deadline, self._position(day), _distance(days), tone))
        return result

    @property
    def filters(self) -> list[tuple[str, str, dict[str, str]]]:
        """For each menu above the findings: its field, its first line, and the values that occur."""
        groups = self._digest.finding_groups
        severities = {group.first["severity"] for group in groups}
        components = sorted({variant.finding["component"] for group in groups for variant in group.variants})
        return [
            ("severity", "Any severity", {name: name for name in SEVERITIES if name in severities}),
            ("mark", "Any state", {mark: label for mark, label in MARKS.items() if self._digest.marked(mark)}),
            ("component", "Any component", {key: component_name(key) for key in components}),
        ]

    @cached_property
    def gpu_classes(self) -> list[GpuClass]:
        found = ((host, gpu) for host, node in self._report["nodes"].items() for gpu in node["gpus"])
        classes = [
            GpuClass(
                model=first["model"] or f"10de:{first['device_id']}",
                generation=first["generation"] or "unknown",
                gpus=len(same),
                nodes=len({host for host, _ in same}),
                mig_capable=first["mig_capable"],
                mig_enabled=sum(gpu["mig_mode"] == "enabled" for _, gpu in same),
            )
            for same in grouped(found, lambda pair: (pair[1]["model"], pair[1]["device_id"]))
            for first in [same[0][1]]
        ]
        return sorted(classes, key=lambda each: -each.gpus)

    @property
    def node_data(self) -> dict[str, Any]:
        """What the script needs to show one node. Findings are numbered as the page lists their wordings."""
        about: dict[str, list[int]] = defaultdict(list)
        variants = (variant for group in self._digest.finding_groups for variant in group.variants)
        for number, variant in enumerate(variants):
            for subject in variant.subjects:
                about[subject].append(number)
        # Identical nodes share their facts, which keeps the page small.
        texts: dict[tuple[str, str], int] = {}
        nodes = []
        for host, (_, group) in self.places.items():
            node = self._report["nodes"][host]
            facts = [texts.setdefault(fact, len(texts)) for fact in _facts(host, node).items() if fact[1]]
            findings = about.get(host, []) + (about.get(node["node"] or "", []) if node["node"] != host else [])
            nodes.append([printable(host), group, facts, findings])
        return {"nodes": nodes, "facts": [[label, printable(text)] for label, text in texts]}


def _facts(host: str, node: ReportNode) -> dict[str, str]:
    models = Counter(
        (gpu["model"] or f"10de:{gpu['device_id']}") + (f" (MIG: {mig_layout(gpu)})" if gpu["mig_instances"] else "")
        for gpu in node["gpus"]
    )
    return {
        "Note": node["note"],
        "Node": node["node"] if node["node"] and node["node"] != host else "",
        "Groups": ", ".join(node["groups"]),
        "System": node["system"] or "",
        "GPUs": ", ".join(f"{count}x {model}" for model, count in models.items()),
        "Wave": str(node["wave"] or ""),
        "Cordoned": duration(node["seconds"]["cordoned"]) if node["seconds"] else "",
        "Phases": ", ".join(
            PHASE_NAMES[item["name"]] + ("" if item["end"] is None else f" {duration(item['end'] - item['start'])}")
            for item in node.get("phases", ())
        ),
        "Waited for": ", ".join(node.get("awaited", ())),
        "Evicted": ", ".join(node.get("evicted", ())),
        "Incomplete rollback": "; ".join(node["no_way_back"]),
    }


def _noun(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"


def _distance(days: int) -> str:
    if days == 0:
        return "today"
    length = counted(abs(days), "day") if abs(days) < 60 else counted(round(abs(days) / 30.44), "month")
    return f"{length} ago" if days < 0 else f"in {length}"
