"""Waits for a pause, a window or a gate outside the roll. During the roll the dispatcher does that."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from ..ansible.action import Action
from ..report.words import printable
from .context import Run
from .gates import closed_gates
from .limits import pause_notice, require_lease_and_no_abort, require_time, window_notice
from .observe import read_cluster

_POLL_SECONDS = 5
# What has to be left of a window for a change to the GPU Operator to begin.
_CLUSTER_STEP_SECONDS = 60


def wait_while_paused(run: Run, action: Action) -> dict[str, Any]:
    """Waits before staging, which disturbs no workload and so needs no window or open gate."""
    _wait(run, action, lambda: None)
    return {}


def await_window_and_gates(run: Run, action: Action) -> None:
    def obstacle() -> str | None:
        notice = window_notice(run, _CLUSTER_STEP_SECONDS)
        return notice or next((closed.message for closed in closed_gates(run.settings.gates)), None)

    _wait(run, action, obstacle)


def _wait(run: Run, action: Action, obstacle: Callable[[], str | None]) -> None:
    announced = None
    require_time(run)
    while notice := _pause(run, action) or obstacle():
        if notice != announced:
            action.say([printable(announced := notice)])
        time.sleep(_POLL_SECONDS)
        require_time(run)


def _pause(run: Run, action: Action) -> str | None:
    if not run.settings.cluster:
        return None
    holds_lease = run.lease(action, "held")["held"]
    control = read_cluster(run, action, [], ["rollout"])["rollout"]
    require_lease_and_no_abort(control, holds_lease)
    return pause_notice(control["paused"]) if control["paused"] else None
