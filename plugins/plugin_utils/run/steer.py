"""The one step of the playbooks status, pause, resume and abort."""

from __future__ import annotations

from typing import Any, Literal

from ansible.errors import AnsibleConnectionFailure

from ...module_utils.errors import RolloutError
from ...module_utils.phrases import some
from ..ansible.action import Action
from ..report.status import read_progress, status_lines
from ..report.words import printable
from .context import Run, now


def steer(run: Run, action: Action, state: Literal["read", "paused", "resumed", "aborted"]) -> dict[str, Any]:
    run.store.clear()
    if error := run.state["error"]:
        raise RolloutError(error)
    if not run.settings.cluster:
        raise RolloutError(
            "status, pause, resume and abort work through a Lease in the cluster, and rollout_cluster is false.",
            "Follow the run on its terminal or in rollout_report_dir, and stop it with Ctrl-C.",
        )
    try:
        result = action.call_action("cluster_control", {**run.kube_args, "state": state})
    except AnsibleConnectionFailure as failure:
        action.forget_connection()
        raise RolloutError(f"rollout_kube_host {run.settings.kube_host} is unreachable: {failure}") from None
    control, cordons = result["rollout"], result["cordons"]
    lines = [f"Uncordoned: {some(result['uncordoned'], 50)}."] if result["uncordoned"] else []
    lines += status_lines(control, read_progress(result["progress"]), cordons, now())
    action.say(map(printable, ["", *lines]))
    if result["errors"]:
        raise RolloutError(" ".join(result["errors"]), changed=result["changed"])
    if state == "aborted" and cordons and not control["holder"] and not action.check_mode:
        raise RolloutError(
            f"Still cordoned, since they may be half changed: {some(cordons)}.",
            "Run gpufleet.rollout.upgrade to finish those nodes, or gpufleet.rollout.rollback to undo their changes.",
            changed=result["changed"],
        )
    return {"changed": result["changed"]}
