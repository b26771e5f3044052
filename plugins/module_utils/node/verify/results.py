"""Turns a list of checks into a module's result."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from ...errors import RolloutError
from .model import Check


def failures(checks: Sequence[Check], waived: Collection[str]) -> list[Check]:
    return [check for check in checks if check.status == "failed" and check.name not in waived]


def result_of(checks: Sequence[Check], waived: Collection[str], **more: Any) -> dict[str, Any]:
    """Returns the module's result, or raises an error that carries it if a check has failed and is not waived."""
    rows = [
        {
            "name": check.name,
            "status": "waived" if check.status == "failed" and check.name in waived else check.status,
            "message": check.message,
            "fix": check.fix,
        }
        for check in checks
    ]
    if failed := failures(checks, waived):
        # The hardware goes first: it is what has to be repaired, and may explain the rest.
        failed.sort(key=lambda check: not check.hardware)
        cause, hardware = " ".join(check.message for check in failed), [c.name for c in failed if c.hardware]
        raise RolloutError(cause, failed[0].fix, checks=rows, hardware_faults=hardware, **more)
    return {"checks": rows, **more}
