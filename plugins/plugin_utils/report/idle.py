"""The GPU time that a rollout costs."""

from __future__ import annotations

from collections.abc import Sequence

from ..model.report import Phase


def idle_gpu_seconds(phases: Sequence[Phase], gpus: int, now: float) -> float:
    """Counts all of a node's GPUs from its drain to its uncordon. The scheduler counts the wait for jobs."""
    seconds, cordoned_until = 0.0, None
    for phase in phases:
        end = now if phase["end"] is None else phase["end"]
        # The hooks before the drain run on a serving node, unless it has just waited for its jobs.
        if phase["name"] == "hooks" and phase["start"] != cordoned_until:
            continue
        seconds += 0 if phase["name"] == "waiting" else end - phase["start"]
        cordoned_until = end
    return gpus * seconds
