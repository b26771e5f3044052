"""The last steps of a run: read the cluster again, write the reports, set the exit code."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils.cluster.facts import ClusterFacts
from ...module_utils.cluster.memory import without_cycle_collection
from ...module_utils.errors import RolloutError
from ..ansible.action import Action
from ..audit import audit
from ..fleet import is_waiting
from ..model.report import Report, Verdict
from ..report import summary_lines, write_metrics, write_reports
from ..report.build import add_cluster, distinct
from ..report.verdict import verdict
from ..report.words import printable
from .context import Run
from .live_report import last_reports
from .model import Roll
from .observe import read_cluster
from .outcomes import edit_outcome, set_phase
from .reports import current_report
from .roll.cluster import Cluster


def close(run: Run, action: Action) -> dict[str, Any]:
    """Refreshes the findings and releases the Lease. An error only warns, so that the report is still written."""
    try:
        if roll := run.store.roll.find():
            _refresh_findings(run, action, roll)
        if run.state["leased"]:
            run.lease(action, "absent")
    except (AnsibleConnectionFailure, RolloutError) as error:
        action.forget_connection()
        action.warn(f"The cluster could not be reached at the end, so the findings may be from before the run: {error}")
    return {}


def _refresh_findings(run: Run, action: Action, roll: Roll) -> None:
    """Replaces the report's findings with those of the fleet as it is after the changes."""
    snapshot = run.store.snapshot.read()
    matched = [host for host, node in run.fleet(snapshot).nodes.items() if node.matches_k8s_node]
    for host, fresh in run.store.afterwards.read_all().items():
        snapshot["nodes"][host].update({"facts": fresh["facts"], "error": fresh["error"]})
    if snapshot["cluster"]:
        snapshot["cluster"] = _uncordon_waiting_nodes(run, action, roll)
    fleet, report = run.fleet(snapshot), run.store.report.read()
    for node in (fleet.nodes[host] for host in matched):
        # The hosts were read before the Nodes, and may have rebooted in between. They are the same machines still.
        if node.k8s_node and node.facts:
            node.k8s_node["boot_id"] = node.facts["boot_id"]
    report["findings"] = distinct([*audit(fleet), *run.store.lasting_findings.read()])
    add_cluster(report, fleet)
    run.store.report.write(report)


def _uncordon_waiting_nodes(run: Run, action: Action, roll: Roll) -> ClusterFacts:
    """Uncordons the nodes that are still waiting for their jobs, and returns the cluster as it then is."""
    parts = ["nodes", "addons", "operator"]
    cluster = read_cluster(run, action, roll["k8s_nodes"], parts)
    waiting = {name for name, node in cluster["nodes"].items() if is_waiting(node)}
    left = [host for host, node in roll["nodes"].items() if node["name"] in waiting and host not in run.state["kept"]]
    for host in left:
        Cluster(run, action, roll).uncordon(host)
        with edit_outcome(run, host) as outcome:
            set_phase(run, outcome, None)
    return read_cluster(run, action, roll["k8s_nodes"], parts) if left else cluster


@without_cycle_collection()
def finish(run: Run, action: Action) -> dict[str, Any]:
    """Writes the reports and prints the summary. It does not fail, since Ansible drops a failed task's statistics."""
    report, directory = current_report(run), run.settings.report_dir
    report["verdict"] = verdict(report, run.settings.fail_on)
    if run.state["playbook"] == "plan" and not run.store.report.exists():
        _rename_old_plan(directory)
    headline, ok = report["verdict"]["headline"], report["verdict"]["ok"]
    lines = summary_lines(report, action.diff_mode)
    with last_reports(run):
        try:
            lines += ["", f"Report: {write_reports(report, directory)}"]
            if not report["dry_run"]:
                write_metrics(report, directory, running=False)
        except RolloutError as error:
            headline, ok = (headline if report["error"] else f"{headline} {error}"), False
    outcome = Verdict(ok=ok, headline=printable(headline))
    run.store.verdict.write(outcome)
    action.say(lines)
    data = {"gpufleet_rollout": _statistic(report, outcome, directory)}
    return {"ansible_stats": {"data": data, "per_host": False, "aggregate": False}}


def give_verdict(run: Run, action: Action) -> dict[str, Any]:
    """Prints the verdict, and fails unless it is a pass."""
    outcome = run.store.verdict.read()
    run.store.clear()
    if not outcome["ok"]:
        # The failed task sets the exit code, and the callback prints its message.
        raise RolloutError(outcome["headline"])
    action.say([outcome["headline"]])
    return {"msg": outcome["headline"]}


def _statistic(report: Report, outcome: Verdict, directory: str) -> dict[str, Any]:
    """The result as `set_stats` would give it, which AWX keeps as the job's artifacts."""
    nodes: dict[str, list[str]] = {}
    for host, node in report["nodes"].items():
        nodes.setdefault(node["status"], []).append(host)
    return {
        "playbook": report["playbook"],
        "dry_run": report["dry_run"],
        **outcome,
        "nodes": nodes,
        "report_dir": str(Path(directory).expanduser().resolve()),
    }


def _rename_old_plan(directory: str) -> None:
    """Renames an earlier plan.json after a `plan` that made none, so that nobody approves it by mistake."""
    old = Path(directory).expanduser() / "plan.json"
    with contextlib.suppress(OSError):
        old.replace(old.with_name("plan.earlier.json"))
