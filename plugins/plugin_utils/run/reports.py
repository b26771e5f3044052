"""The report of a run as it stands, with what has become of each node."""

from __future__ import annotations

from datetime import date
from itertools import chain

from ..model.report import Report, ReportNode
from ..report.build import distinct, empty_report
from ..report.idle import idle_gpu_seconds
from .context import Run
from .model import Outcome


def current_report(run: Run) -> Report:
    state = run.state
    report = run.store.report.find() or empty_report(
        state["playbook"], state["dry_run"], state["started"], date.today()
    )
    report["error"] = state["error"]
    if state["dry_run"]:
        return report
    outcomes = run.store.outcomes.read_all()
    report["seconds"] = elapsed = run.elapsed()
    report["findings"] = distinct([*report["findings"], *chain(*run.store.prechecks.read_all().values())])
    for host, node in report["nodes"].items():
        node["after"] = node["before"]
        if host in outcomes:
            _add_outcome(node, outcomes[host], elapsed)
        elif node["status"] == "work":
            node["status"] = "not_started"
    for item in report["cluster_steps"]:
        item["done"] = item["when"] in state["cluster_steps_done"]
    return report


def _add_outcome(node: ReportNode, outcome: Outcome, elapsed: float) -> None:
    node["status"], node["note"], node["seconds"] = outcome["status"], outcome["note"], outcome["seconds"]
    node["phases"], node["evicted"], node["awaited"] = outcome["phases"], outcome["evicted"], outcome["awaited"]
    idle = idle_gpu_seconds(outcome["phases"], len(node["gpus"]), elapsed) + outcome["idle_waiting"]
    node["idle_gpu_hours"] = round(idle / 3600, 4)
    # A node that was admitted and has not reported back may be in any state.
    if outcome["touched"] or outcome["status"] == "in_progress":
        node["after"] = outcome["after"]
