"""What the playbooks status, pause, resume and abort print."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from datetime import datetime

from ...module_utils.cluster.clock import seconds_between
from ...module_utils.cluster.facts import Control, Cordon
from ...module_utils.cluster.lease import DURATION_SECONDS
from ...module_utils.phrases import counted, some
from ...module_utils.shape import build
from .progress import Progress, counts_line, progress_lines
from .words import duration, shortened

_ROWS = 200


def read_progress(text: str) -> Progress | None:
    """Parses the progress on the Lease. Returns None if another release, or a person, has written something else."""
    try:
        return build(Progress, json.loads(text))
    except (ValueError, RecursionError):
        return None


def status_lines(
    control: Control, progress: Progress | None, cordons: Mapping[str, Cordon], now: datetime
) -> Iterator[str]:
    def ago(moment: str | None) -> str:
        seconds = seconds_between(moment, now)
        return "an unknown time" if seconds is None else duration(seconds)

    is_live = bool(control["holder"])
    if is_live:
        name = f"gpufleet.rollout.{progress['playbook']}" if progress else "A rollout"
        yield f"{name} is live: {control['holder']} has run it for {ago(control['since'])}."
    else:
        yield "No rollout is running."
    if silent := control.get("silent_seconds"):
        left = duration(max(0, DURATION_SECONDS - silent))
        yield f"It may have been killed: it has not renewed its Lease for {duration(silent)}, which expires in {left}."
    if request := control["paused"]:
        yield f"Paused by {request['by']} for {ago(request['since'])}. Nothing starts until gpufleet.rollout.resume."
    if request := control["aborted"]:
        yield f"Aborted by {request['by']}. It ends once its nodes in progress have finished."
    if is_live and progress:
        yield from progress_lines(progress, now, _ROWS)
    elif is_live:
        yield "It is reading or staging the nodes, or changing the GPU Operator."
    elif progress:
        counts = counts_line({**progress, "estimate": None})
        yield f"The last {progress['playbook']} did not finish. {ago(progress['updated'])} ago it had {counts}."
        yield from (
            f"  {node['host']} was interrupted; its last known phase is {node['phase']}." for node in progress["nodes"]
        )
    if progress and progress["queued"]:
        more = progress["queued"] - len(progress["left"])
        yield f"Not started: {some(progress['left'], len(progress['left']))}{f' and {more:,} more' if more else ''}."
    moving = {node["node"] for node in progress["nodes"]} if is_live and progress else set()
    if others := sorted(cordons.keys() - moving):
        yield f"{counted(len(others), 'node')} cordoned by a rollout:"
    for name in others[:_ROWS]:
        yield f"  {name}, for {ago(cordons[name]['since'])}: {_why(cordons[name])}"


def _why(cordon: Cordon) -> str:
    if cordon["failure"]:
        return f"failed. {shortened(cordon['failure'], 300)}"
    return "waiting for its jobs, unchanged." if cordon.get("waiting") else "its drain or its change has begun."
