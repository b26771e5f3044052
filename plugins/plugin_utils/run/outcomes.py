"""What became of each node in this run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..model.report import NodeStatus, Phase, PhaseName
from .context import Run
from .model import Outcome

_FAILURES = ("failed", "rolled_back")


def outcome_of(run: Run, host: str) -> Outcome:
    return run.store.outcomes[host].find() or Outcome(
        status="not_started",
        note="",
        touched=False,
        after=None,
        seconds=None,
        phases=[],
        evicted=[],
        awaited=[],
        idle_waiting=0,
    )


@contextmanager
def edit_outcome(run: Run, host: str) -> Iterator[Outcome]:
    """Changes a node's outcome under the lock.

    A failure counts against rollout_max_failures before its rollback ends.
    """
    with run.edit() as state:
        outcome = outcome_of(run, host)
        yield outcome
        run.store.outcomes[host].write(outcome)
        if outcome["status"] in _FAILURES and host not in state["failed"]:
            state["failed"].append(host)


def set_status(run: Run, host: str, status: NodeStatus, note: str) -> None:
    with edit_outcome(run, host) as outcome:
        outcome["status"], outcome["note"] = status, note


def current_phase(outcome: Outcome) -> Phase | None:
    phases = outcome["phases"]
    return phases[-1] if phases and phases[-1]["end"] is None else None


def set_phase(run: Run, outcome: Outcome, name: PhaseName | None) -> None:
    """Ends the node's phase, and begins another unless `name` is None."""
    phase, now = current_phase(outcome), run.elapsed()
    if phase and phase["name"] == name:
        return
    if phase:
        phase["end"] = now
    if name:
        outcome["phases"].append(Phase(name=name, start=now, end=None))


def note_evictions(host: str, pods: Sequence[str]) -> None:
    if pods and (run := Run.current()) and not run.state["dry_run"]:
        with edit_outcome(run, host) as outcome:
            outcome["evicted"] = sorted({*outcome["evicted"], *pods})
