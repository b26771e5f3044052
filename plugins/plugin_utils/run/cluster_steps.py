"""The steps around the changes to the GPU Operator that come before or after the nodes."""

from __future__ import annotations

from typing import Any

from ...module_utils.errors import RolloutError
from ...module_utils.phrases import some
from ..ansible.action import Action
from .context import Run
from .limits import too_many_failures
from .model import Stage
from .node import failure_text
from .pause import await_window_and_gates


def open_cluster_steps(run: Run, action: Action, stage: Stage) -> dict[str, Any]:
    roll = run.store.roll.read()
    done = {host for host, outcome in run.store.outcomes.read_all().items() if outcome["status"] == "done"}
    # The nodes that failed earlier have their turn only after the steps that come before the roll.
    are_resumed = stage == "before" and set(roll["failed_earlier"]) <= roll["nodes"].keys()
    if error := too_many_failures(run, roll, roll["failed_earlier"] if are_resumed else done):
        raise error
    behind = [host for host in roll["nodes"] if host not in done]
    if stage == "after" and behind:
        raise RolloutError(f"The cluster steps have to wait for {some(behind)}.", "Run the same command again.")
    await_window_and_gates(run, action)
    work = run.store.cluster_steps.read()
    return {"steps": work[stage], "waivers": work["waivers"], "consents": work["consents"]}


def close_cluster_steps(run: Run, action: Action, stage: Stage) -> dict[str, Any]:
    with run.edit() as state:
        state["cluster_steps_done"].append(stage)
    return {}


def stop(run: Run, action: Action) -> dict[str, Any]:
    run.stop(failure_text(action))
    return {}
