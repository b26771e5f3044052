"""How far a roll has got: published on the Lease, and put into lines for the terminal and for `status`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, TypedDict

from ...module_utils.cluster.clock import seconds_between
from ...module_utils.phrases import counted, some
from ..model.report import PhaseName
from .words import PHASE_NAMES, duration


class MovingNode(TypedDict):
    host: str
    node: str
    phase: PhaseName
    since: str
    pods: list[str]  # that it waits for, the oldest first
    job_age: int


class Progress(TypedDict):
    schema: Literal[1]
    playbook: str
    updated: str
    total: int  # the nodes that need a drain: the sum of the next six
    done: int
    failed: int
    set_aside: int
    active: int
    waiting: int
    queued: int
    busy: int  # of the waiting and queued nodes, those with jobs
    left: list[str]  # the first of the queued hosts
    estimate: int | None  # seconds, without the waits for jobs
    hold: str
    nodes: list[MovingNode]


def counts_line(progress: Progress) -> str:
    counts = {
        "in progress": progress["active"],
        "waiting for jobs": progress["waiting"],
        "failed": progress["failed"],
        "deferred or skipped": progress["set_aside"],
    }
    parts = [
        f"{progress['done']:,} of {progress['total']:,} done",
        *(f"{n:,} {words}" for words, n in counts.items() if n),
    ]
    if not progress["estimate"]:
        return ", ".join(parts)
    jobs = f", plus the jobs on {counted(progress['busy'], 'node')}" if progress["busy"] else ""
    return f"{', '.join(parts)}; about {duration(progress['estimate'])} left{jobs}"


def progress_lines(progress: Progress, now: datetime, limit: int) -> Iterator[str]:
    """Lists up to `limit` nodes in progress and as many waiting ones, the longest in their phase first."""
    yield f"{counts_line(progress)}."
    if progress["hold"]:
        yield f"  {progress['hold']}"
    for is_waiting, total, words in (
        (False, progress["active"], "in progress"),
        (True, progress["waiting"], "waiting"),
    ):
        nodes = [node for node in progress["nodes"] if (node["phase"] == "waiting") == is_waiting]
        for node in sorted(nodes, key=lambda node: node["since"])[:limit]:
            yield f"  {node['host']}: {_doing(node, now)}"
        if total > limit:
            yield f"  ... and {total - min(limit, len(nodes)):,} more {words}"


def _doing(node: MovingNode, now: datetime) -> str:
    length = duration(seconds_between(node["since"], now) or 0)
    if not node["pods"]:
        return f"{PHASE_NAMES[node['phase']]}, for {length}"
    return f"has waited {length} for {some(node['pods'])}, running for {duration(node['job_age'])}"
