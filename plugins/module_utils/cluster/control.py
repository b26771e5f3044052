"""Reads from the Lease who is running a rollout, and whether a pause or an abort was requested."""

from __future__ import annotations

import json

from ..shape import build
from .client import Kube
from .clock import timestamp
from .facts import Control, Request
from .lease import ABORTED, PAUSED, PROGRESS, annotations_of, live_holder, read_lease, silent_seconds


def read_control(kube: Kube) -> tuple[Control, str]:
    """The Lease's holder with any pause or abort request, and the progress that the last run published."""
    lease = read_lease(kube)
    annotations, holder = annotations_of(lease), live_holder(kube, lease)
    control = Control(
        holder=holder,
        since=f"{str(lease['spec'].get('acquireTime'))[:19]}Z" if holder else None,
        paused=_read_request(annotations.get(PAUSED)),
        aborted=_read_request(annotations.get(ABORTED)) if holder else None,
    )
    if holder and (seconds := silent_seconds(kube, lease)):
        control["silent_seconds"] = seconds
    return control, annotations.get(PROGRESS, "")


def request_by(kube: Kube, holder: str) -> str:
    return json.dumps({"schema": 1, "by": holder, "since": timestamp(kube.now())})


def _read_request(annotation: str | None) -> Request | None:
    """Parses a pause or abort annotation. One that was written by hand counts as a request, whatever its text."""
    if annotation is None:
        return None
    try:
        return build(Request, json.loads(annotation))
    except (ValueError, RecursionError):
        return Request(by="someone", since="an unknown time")
