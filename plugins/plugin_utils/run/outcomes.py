"""What became of each node in this run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from ..action import Action, plain
from ..report.model import NodeStatus, Seconds
from .context import Run
from .observe import try_to_read

# A node that is still in progress when the next ones are due has been dropped by Ansible.
FAILURES = ("failed", "rolled_back", "in_progress")


class Outcome(TypedDict):
    status: NodeStatus
    note: str
    seconds: Seconds | None


def set_outcome(run: Run, host: str, status: NodeStatus, note: str = "", seconds: Seconds | None = None) -> None:
    run.store.put("outcomes", host, value=Outcome(status=status, note=note, seconds=seconds))


def outcomes(run: Run) -> dict[str, Outcome]:
    return run.store.each("outcomes")


def failure_text(action: Action) -> str:
    """The message of the task that sent this host into a rescue."""
    task, result = action.task_vars.get("ansible_failed_task") or {}, plain(action.task_vars["ansible_failed_result"])
    name = str(task.get("name") or "A task").rpartition(" : ")[2]
    if task.get("no_log"):
        return f"{name} failed (its output is hidden)."
    failed = next((item for item in result.get("results") or () if item.get("failed")), result)
    detail = " ".join(f"{failed.get('msg') or ''} {failed.get('stderr') or ''}".split())
    return f"{name}: {detail[:1500] or 'failed.'}"


def note_failure(run: Run, action: Action) -> dict[str, Any]:
    """Adds to the node's note, since a rollback can fail after the step that called for it."""
    earlier = run.store.get("outcomes", action.host) or {}
    failure = failure_text(action)
    note = f"{earlier['note']} Then: {failure}" if earlier.get("note") else failure
    set_outcome(run, action.host, "failed", note)
    return {"note": note}


def record(
    run: Run, action: Action, status: NodeStatus, note: str = "", results: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    earlier = run.store.get("outcomes", action.host) or {}
    set_outcome(run, action.host, status, note or earlier.get("note", ""), _seconds(results or {}))
    if status != "deferred":
        facts, problem = try_to_read(action)
        run.store.put("afterwards", action.host, value={"facts": facts, "error": problem})
    return {}


def _seconds(results: Mapping[str, Any]) -> Seconds | None:
    drain, release, boot = (results.get(name) or {} for name in ("drain", "release", "boot"))
    if "cordoned_seconds" not in release:
        return None
    installs = [item for result in results.get("packages", ()) for item in result.get("results", [result])]
    parts = {
        "drain": drain.get("drain_seconds", 0) + drain.get("wait_seconds", 0),
        "packages": sum(item.get("package_seconds", 0) for item in installs),
        "boot": boot.get("elapsed", 0),
        "ready": release.get("wait_seconds", 0),
    }
    cordoned = release["cordoned_seconds"]
    return Seconds(
        cordoned=round(cordoned, 1),
        drain=round(parts["drain"], 1),
        packages=round(parts["packages"], 1),
        boot=round(parts["boot"], 1),
        ready=round(parts["ready"], 1),
        ours=round(max(0, cordoned - sum(parts.values())), 1),
    )
