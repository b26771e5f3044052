"""Outside the roll, where the conductor sees to it: waits out a pause, and heeds an abort and the deadline."""

from __future__ import annotations

import time
from typing import Any

from ..ansible.action import Action
from ..report.words import printable
from .context import Run
from .limits import pause_notice, require_mandate, require_time
from .observe import read_cluster

_POLL_SECONDS = 5


def await_go_ahead(run: Run, action: Action) -> dict[str, Any]:
    require_time(run)
    is_announced = False
    while run.settings.cluster:
        holds_lease = run.lease(action, "held")["held"]
        control = read_cluster(run, action, [], ["rollout"])["rollout"]
        require_mandate(control, holds_lease)
        if not control["paused"]:
            break
        if not is_announced:
            action.say([printable(pause_notice(control["paused"]))])
            is_announced = True
        time.sleep(_POLL_SECONDS)
        require_time(run)
    return {}
