"""The steps that a node takes on the controller between its start and its end."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Literal

from ...module_utils.errors import RolloutError
from ...module_utils.url_credentials import masked, secrets_in
from ..ansible.action import Action, plain
from ..model.report import NodeStatus, PhaseName, Seconds
from ..report.build import versions_of
from .context import Run
from .model import Afterwards, Outcome
from .observe import try_to_read
from .orders import CHECK
from .outcomes import edit_outcome, set_phase, set_status

Recovery = Literal["none", "uncordon", "rollback", "leave_cordoned"]


def enter_phase(run: Run, action: Action, phase: PhaseName, changes: bool = False) -> dict[str, Any]:
    with edit_outcome(run, action.host) as outcome:
        set_phase(run, outcome, phase)
        outcome["touched"] |= changes
    return {}


def end_drain(run: Run, action: Action, waiting: bool, deferred: bool, note: str) -> dict[str, Any]:
    """Says whether the node is to `change`, to be returned unchanged (`uncordon`), or has nothing more to do now."""
    host = action.host
    order = run.store.orders[host].read()
    if not waiting and order["stops_at_deadline"] and run.seconds_in_window() == 0:
        # The drain has outlasted the window. The node gets another turn in the next one.
        with edit_outcome(run, host) as outcome:
            outcome["status"] = "not_started"
            set_phase(run, outcome, None)
        return {"next": "uncordon" if run.settings.cluster and not deferred else "end"}
    if waiting:
        with edit_outcome(run, host) as outcome:
            outcome["status"] = "not_started"
            set_phase(run, outcome, "waiting")
    elif deferred:
        set_status(run, host, "deferred", note)
    elif run.is_late() and order["stops_at_deadline"]:
        set_status(run, host, "deferred", "rollout_deadline passed before the node's changes began.")
        return {"next": "uncordon" if run.settings.cluster else "end"}
    return {"next": "end" if waiting or deferred else "change"}


def note_failure(run: Run, action: Action, restored: bool = False) -> dict[str, Any]:
    """Records a failure and chooses the recovery. The note is appended to, since the rollback can fail too.

    `restored` says that a MIG change failed and was rolled back, which leaves the node as it was.
    """
    failure = failure_text(action)
    if hardware := action.task_vars["ansible_failed_result"].get("hardware_faults"):
        failure += (
            " The hardware is at fault, so a rollback would not help. Run again once it is repaired. To accept the"
            f" node as it is, add {' and '.join(CHECK + name for name in hardware)} to its rollout_waivers."
        )
    with edit_outcome(run, action.host) as outcome:
        if outcome["status"] in ("done", "rolled_back"):
            # Only the last reading has failed. The node is in service, and another node has its slot by now.
            return {"note": outcome["note"], "recovery": "none"}
        outcome["status"] = "failed"
        outcome["note"] = _with_failure(outcome["note"], failure)
    operator = run.store.orders[action.host].read()["operator"]
    recovery = "leave_cordoned" if hardware else _recovery(run, action.host, outcome["touched"], restored)
    if undoes := recovery == "rollback" and operator is not None and operator["replaces"]:
        run.stop(f"{action.host} has failed with the GPU Operator's new pods. The Operator is rolled back too.")
    return {"note": outcome["note"], "recovery": recovery, "undoes": undoes}


def require_runtime_down(run: Run, action: Action) -> dict[str, Any]:
    """Lets a rollback continue without the cluster only if this node's containerd is down too.

    The API server may run on this very node. A runtime that is down has started no pod, and needs the rollback.
    """
    failure = action.task_vars["ansible_failed_result"]
    facts = try_to_read(action)[0] if failure.get("silent_cluster") else None
    if not (facts and facts["containerd"] and not facts["containerd"]["cri_serving"]):
        raise RolloutError(str(failure.get("msg")))
    return {}


def record(
    run: Run, action: Action, status: NodeStatus, note: str = "", seconds: Mapping[str, float] | None = None
) -> dict[str, Any]:
    """Records the node's outcome and frees its slot, then reads the node again while the next one starts."""
    host = action.host
    with run.edit() as state, edit_outcome(run, host) as outcome:
        outcome["status"], outcome["note"], outcome["touched"] = status, f"{outcome['note']} {note}".strip(), True
        outcome["seconds"] = _seconds(outcome, seconds) if seconds and seconds["cordoned"] else None
        set_phase(run, outcome, "failed" if status == "failed" else None)
        state["slots"]["active"] = [other for other in state["slots"]["active"] if other != host]
    facts, problem = try_to_read(action)
    run.store.afterwards[host].write(Afterwards(facts=facts, error=problem))
    after, order = versions_of(facts) if facts else None, run.store.orders[host].read()
    if after and order["operator"] and (toolkit := order["operator"]["toolkit"]):
        after["toolkit"] = order["target"].get("toolkit", toolkit) if status == "done" else toolkit
    with edit_outcome(run, host) as outcome:
        outcome["after"] = after
    return {}


def failure_text(action: Action) -> str:
    """The message of the task that sent this host into a rescue."""
    task, result = action.task_vars.get("ansible_failed_task") or {}, plain(action.task_vars["ansible_failed_result"])
    name = str(task.get("name") or "A task").rpartition(" : ")[2]
    if task.get("no_log"):
        return f"{name} failed (its output is hidden)."
    failed = next((item for item in result.get("results") or () if item.get("failed")), result)
    detail = " ".join(f"{failed.get('msg') or ''} {failed.get('stderr') or ''}".split())
    # A hook may have printed a mirror's address.
    detail = masked(detail, secrets_in(action.variable("rollout_repositories")))
    return f"{name}: {detail[:1500] or 'failed.'}"


def _with_failure(note: str, failure: str) -> str:
    if note.endswith(failure):
        return f"{note} It failed in the same way during the recovery."
    return f"{note} Then: {failure}" if note else failure


def _recovery(run: Run, host: str, touched: bool, restored: bool) -> Recovery:
    order = run.store.orders[host].read()
    if not touched and not order["resumed"]:
        return "uncordon" if run.settings.cluster else "none"
    can_return = touched and order["journaled"] and run.node_settings(host).auto_rollback
    if order["operator"] and order["operator"]["replaces"]:
        # The Operator has one version of its pods for all nodes, so it is rolled back only for a canary.
        can_return = can_return and order["operator"]["can_undo"] and _is_canary(run, host)
    if can_return:
        return "rollback"
    return "uncordon" if restored and not order["journaled"] else "leave_cordoned"


def _is_canary(run: Run, host: str) -> bool:
    nodes = run.store.roll.read()["nodes"]
    done = (other for other, outcome in run.store.outcomes.read_all().items() if outcome["status"] == "done")
    return all(nodes[other]["node_class"] != nodes[host]["node_class"] for other in done if other in nodes)


def _seconds(outcome: Outcome, given: Mapping[str, float]) -> Seconds:
    """Splits the time that the node was cordoned by phase.

    Only the last wait for jobs was under this cordon, and only if it led straight to the drain.
    """
    phases = outcome["phases"]
    waits = (
        phase["end"] - phase["start"]
        for phase, following in pairwise(phases)
        if phase["name"] == "waiting" and phase["end"] == following["start"]
    )
    waiting = [0, *waits][-1]
    rest = given["cordoned"] - waiting - sum(given[part] for part in ("drain", "packages", "boot", "ready"))
    return Seconds(
        cordoned=round(given["cordoned"], 1),
        waiting=round(waiting, 1),
        drain=round(given["drain"], 1),
        packages=round(given["packages"], 1),
        boot=round(given["boot"], 1),
        ready=round(given["ready"], 1),
        ours=round(max(0, rest), 1),
    )
