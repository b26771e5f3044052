"""`rollout.prom`: a run's figures in Prometheus' text format, for the node exporter's textfile collector."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime

from ..model.report import Report
from .progress import Progress
from .words import PHASE_NAMES

_STATUSES = (
    "done",
    "in_progress",
    "not_started",
    "failed",
    "rolled_back",
    "deferred",
    "skipped",
    "current",
    "unknown",
    "blocked",
)


def rollout_prom(report: Report, running: bool, progress: Progress | None) -> str:
    """Renders the metrics. Every series but the estimate is always there, and no label holds a user's text."""
    nodes = report["nodes"].values()
    statuses: Counter[str] = Counter(node["status"] for node in nodes)
    phases: Counter[str] = Counter(
        item["name"] for node in nodes for item in node.get("phases", ()) if item["end"] is None
    )
    started = datetime.fromisoformat(report["created"]).timestamp()
    idle = sum(node.get("idle_gpu_hours", 0) for node in nodes) * 3600
    estimate = progress["estimate"] if progress else None
    gauges: list[tuple[str, str, Mapping[str, float]]] = [
        ("running", "1 until the run ends. It stays 1 if its container or machine is killed.", {"": running}),
        ("success", "1 if the run has ended with the fleet as asked.", {"": report["verdict"]["ok"]}),
        ("start_time_seconds", "When the run began.", {"": started}),
        ("update_time_seconds", "When this file was written.", {"": started + report.get("seconds", 0)}),
        ("nodes", "Selected nodes, by status.", {f',status="{name}"': statuses[name] for name in _STATUSES}),
        ("phase_nodes", "Nodes in each phase.", {f',phase="{name}"': phases[name] for name in PHASE_NAMES}),
        ("evicted_pods", "Pods evicted by the drains.", {"": sum(len(node.get("evicted", ())) for node in nodes)}),
        ("idle_gpu_seconds", "GPU time lost on cordoned nodes.", {"": idle}),
        (
            "remaining_seconds",
            "Estimated time left, without waits for jobs.",
            {} if estimate is None else {"": estimate},
        ),
    ]
    return "".join(line for gauge in gauges for line in _lines(report["playbook"], *gauge))


def _lines(playbook: str, name: str, meaning: str, values: Mapping[str, float]) -> Iterator[str]:
    if values:
        yield f"# HELP gpufleet_rollout_{name} {meaning}\n# TYPE gpufleet_rollout_{name} gauge\n"
    for labels, value in values.items():
        yield f'gpufleet_rollout_{name}{{playbook="{playbook}"{labels}}} {round(value)}\n'
