"""The verdict of a run: the line that heads its reports and ends its output, and whether it exits with 0."""

from __future__ import annotations

from collections import Counter

from ...module_utils.findings import is_blocking
from ...module_utils.phrases import counted, some
from ..audit.fleet import CLUSTER
from ..audit.operator import PODS_OUTDATED
from ..gpu_operator.handover import COMMIT_NEEDED
from ..gpu_operator.holding import NODES_HELD
from ..model.plan import EXPECTED_DEFERRAL
from ..model.report import Report, ReportFinding, Verdict

_FAILING = {"error": ("error",), "warning": ("error", "warning"), "never": ()}
_UNFINISHED = ("failed", "rolled_back", "in_progress", "deferred", "not_started", "unknown")
_MIG_WAITS = "mig-waits-for-operator"
_NOTICES = {"rollout-live": "A rollout is live, so nodes are changing.", "rollout-paused": "Rollouts are paused."}
_DONE = {"upgrade": "upgraded", "rollback": "rolled back", "stack": "changed"}
_WORDS = {
    "current": "with nothing to do",
    "rolled_back": "failed and rolled back",
    "in_progress": "in progress or interrupted",
    "not_started": "not started",
    "unknown": "unreachable",
}


def verdict(report: Report, fail_on: str) -> Verdict:
    if blockers := [item for item in report["findings"] if item.get("blocks")]:
        return Verdict(ok=report["dry_run"] and fail_on == "never", headline=_blocked(blockers))
    if report["error"] and (report["dry_run"] or not report["nodes"]):
        return Verdict(ok=False, headline=report["error"])
    if not report["dry_run"]:
        return _of_run(report)
    result = (_of_audit if report["playbook"] in ("audit", "cluster_audit") else _of_plan)(report, fail_on)
    found = {item["id"] for item in report["findings"]}
    result["headline"] += "".join(f" {notice}" for id, notice in _NOTICES.items() if id in found)
    return result


def _blocked(blockers: list[ReportFinding]) -> str:
    first = blockers[0]
    subjects = list(dict.fromkeys(item["subject"] for item in blockers if item["message"] == first["message"]))
    who = some(subjects, 3)
    others = len({item["message"] for item in blockers}) - 1
    more = f" The report lists {counted(others, 'more blocker')}." if others else ""
    return f"Blocked, and nothing was changed. {who}: {first['message']} {first['fix']} [{first['id']}]{more}"


def _read_nothing(report: Report) -> bool:
    """Whether no host could be read. That is never a pass, even if every Node is known to be down."""
    return bool(report["nodes"]) and all(node["status"] == "unknown" for node in report["nodes"].values())


def _of_audit(report: Report, fail_on: str) -> Verdict:
    severities: Counter[str] = Counter(item["severity"] for item in report["findings"] if "waived" not in item)
    headline = f"{counted(severities['error'], 'error')} and {counted(severities['warning'], 'warning')}"
    statuses: Counter[str] = Counter(node["status"] for node in report["nodes"].values())
    if statuses:
        headline += f"; {statuses['error']:,} of {counted(len(report['nodes']), 'node')} with errors"
        headline += f", {statuses['unknown']:,} unreachable" if statuses["unknown"] else ""
    if report["selinux"]:
        headline += f"; SELinux volumes: {report['selinux']['verdict']}"
    ok = fail_on == "never" or not (_read_nothing(report) or any(severities[name] for name in _FAILING[fail_on]))
    # With `never`, the exit code says nothing about the findings.
    outcome = "finished" if fail_on == "never" else "passed" if ok else "failed"
    return Verdict(ok=ok, headline=f"Audit {outcome}: {headline}.")


def _of_plan(report: Report, fail_on: str) -> Verdict:
    planned = [node for node in report["nodes"].values() if node["status"] == "work"]
    work = [node for node in planned if not node["note"].startswith(EXPECTED_DEFERRAL)]
    parts = []
    if work:
        drains, reboots = sum(node["drains"] for node in work), sum(node["reboots"] for node in work)
        waves = len({node["wave"] for node in work} - {None})
        parts.append(
            f"{len(work):,} of {counted(len(report['nodes']), 'node')} to change, with {counted(drains, 'drain')} "
            f"and {counted(reboots, 'reboot')} in {counted(waves, 'wave')}"
        )
    if report["cluster_steps"]:
        parts.append(counted(len(report["cluster_steps"]), "cluster step"))
    statuses: Counter[str] = Counter(node["status"] for node in report["nodes"].values())
    aside = [f"{statuses[name]:,} {_WORDS.get(name, name)}" for name in ("deferred", "unknown") if statuses[name]]
    if blocked := len(planned) - len(work):
        aside.insert(0, f"{blocked:,} expected to be deferred by a blocked drain")
    headline = (
        f"Ready: {'; '.join(parts)}"
        if parts
        else "Nothing can be done now"
        if aside or _commit(report)
        else "Nothing to do"
    )
    left = any(
        "waived" not in item and item["severity"] != "info" and not item.get("fixed_by_plan")
        for item in report["findings"]
    )
    unread = any(item["id"] == "node-unknown" and is_blocking(item) for item in report["findings"])
    headline = "; ".join([headline, *aside]) + _later(report) + _commit(report)
    if fail_on != "never" and (unread or _read_nothing(report)):
        return Verdict(ok=False, headline=f"Plan failed, because a host could not be read. {headline}")
    if fail_on == "warning" and left:
        cause = "it leaves errors or warnings and rollout_fail_on is warning"
        return Verdict(ok=False, headline=f"Plan failed, because {cause}. {headline}")
    return Verdict(ok=True, headline=headline)


def _of_run(report: Report) -> Verdict:
    statuses: Counter[str] = Counter(node["status"] for node in report["nodes"].values())
    words = {**_WORDS, "done": _DONE[report["playbook"]]}
    order = ("done", *_UNFINISHED, "current", "skipped")
    counts = ", ".join(f"{statuses[name]:,} {words.get(name, name)}" for name in order if statuses[name])
    steps = report["cluster_steps"]
    if steps:
        counts += f"; {sum(item['done'] for item in steps)} of {counted(len(steps), 'cluster step')} done"
    ok = not report["error"] and not any(statuses[name] for name in _UNFINISHED) and all(s["done"] for s in steps)
    if waiting := [item for item in report["findings"] if item["id"] == _MIG_WAITS and "waived" not in item]:
        ok, counts = False, f"{counts}; {len(waiting):,} without the MIG layout that was asked for"
    if outdated := _left_outdated(report):
        ok, counts = False, f"{counts}; {len(outdated):,} with outdated GPU Operator pods"
    commit = _commit(report) if ok else ""
    ok = ok and not commit
    opening = f"Stopped. {report['error']}" if report["error"] else "Done." if ok else "Not finished."
    opening = opening.removeprefix("Stopped. ") if "stale_after" in report else opening
    return Verdict(
        ok=ok, headline=f"{opening} Of {counted(len(report['nodes']), 'node')}: {counts}{_later(report)}{commit}"
    )


def _left_outdated(report: Report) -> list[str]:
    """The finished nodes whose GPU Operator pods are still outdated because its own upgrades are on hold."""
    found = {(item["id"], item["subject"]) for item in report["findings"] if "waived" not in item}
    if report["playbook"] == "rollback" or (NODES_HELD, CLUSTER) not in found or _commit(report):
        return []
    settled = (host for host, node in report["nodes"].items() if node["status"] in ("done", "current"))
    return [host for host in settled if (PODS_OUTDATED, host) in found]


def _commit(report: Report) -> str:
    needed = next((item for item in report["findings"] if item["id"] == COMMIT_NEEDED and "waived" not in item), None)
    return f" {needed['message']} {needed['fix']}" if needed else ""


def _later(report: Report) -> str:
    return f". {counted(len(report['later']), 'step')} left for later." if report["later"] else "."
