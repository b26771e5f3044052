"""The reasons for which nothing new may start, whether a node or a cluster step."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils.cluster.facts import Control, Request
from ...module_utils.cluster.lease import LeaseLost
from ...module_utils.errors import RolloutError
from ...module_utils.phrases import counted, some
from ..report.words import duration
from ..schedule.windows import next_slot
from ..settings.values import nodes_of
from .context import Run
from .model import Roll


def too_many_failures(run: Run, roll: Roll, exempt: Collection[str]) -> RolloutError | None:
    """Returns an error if rollout_max_failures is exceeded. Earlier runs' failures count, except the `exempt` hosts."""
    earlier = [host for host in roll["failed_earlier"] if host not in exempt]
    failed = list(dict.fromkeys([*roll["unreachable"], *earlier, *run.state["failed"]]))
    allowed = nodes_of(run.settings.max_failures, roll["size"])
    if len(failed) <= allowed:
        return None
    return RolloutError(
        f"{counted(len(failed), 'node')} failed or unreachable ({some(failed)}), and rollout_max_failures "
        f"allows {allowed}.",
        "Fix the cause and run the same command again, or run gpufleet.rollout.rollback.",
    )


def require_time(run: Run) -> None:
    if run.is_late():
        raise RolloutError("rollout_deadline has passed.", "Run the same command again in the next window.")


def window_notice(run: Run, seconds: float) -> str | None:
    """Says why work of that length cannot start now, or None if it can. Raises if waiting would not help."""
    windows, now, left = run.settings.windows, run.clock(), run.seconds_left()
    if not windows:
        return None
    slot = next_slot(windows, now, seconds)
    if slot is None:
        raise RolloutError(
            f"No window of rollout_windows is long enough for the {duration(seconds)} that a node takes.",
            "Lengthen a window, and run the same command again.",
        )
    if slot.start <= now:
        return None
    opens = f"{slot.start.astimezone(windows[0].zone):%a %Y-%m-%d %H:%M} {windows[0].zone.key}"
    if left is not None and (slot.start - now).total_seconds() >= left:
        raise RolloutError(f"The next window opens on {opens}, after rollout_deadline.", "Run the same command then.")
    too_short = " The rest of the current window is too short." if run.seconds_in_window() else ""
    return f"Waiting for the next window, on {opens}.{too_short}"


def require_lease_and_no_abort(control: Control, holds_lease: bool) -> None:
    if not holds_lease:
        raise LeaseLost
    if request := control["aborted"]:
        raise RolloutError(
            f"The rollout was aborted by {request['by']} at {request['since']}.",
            "To continue, run the same command again.",
        )


def pause_notice(request: Request) -> str:
    return f"Paused by {request['by']} since {request['since']}: nothing starts until gpufleet.rollout.resume."
