"""Waits that scale with the fleet: the timeout starts again whenever there is progress."""

from __future__ import annotations

import time
from typing import Callable, NamedTuple

from ...errors import RolloutError
from ...phrases import some

MORE_TIME = "To wait longer, raise timeout in rollout_operator_options."


class Pending(NamedTuple):
    what: str
    amount: int = 1


class Stalled(RolloutError):
    """What we waited for did not happen."""


def wait_until_none(poll: Callable[[], list[Pending]], timeout: float, goal: str, fix: str) -> None:
    fewest, deadline = None, 0.0
    while True:
        started = time.monotonic()
        pending = poll()
        if not pending:
            return
        now, amount = time.monotonic(), sum(item.amount for item in pending)
        if fewest is None or amount < fewest:
            fewest, deadline = amount, now + timeout
        if now >= deadline:
            reasons = some([item.what for item in pending], separator="; ")
            raise Stalled(f"Waited {timeout:g} s without progress for {goal}: {reasons}.", fix)
        # A look at a large fleet is slow, and should not keep the API server busy.
        time.sleep(min(max(0.5, 3 * (now - started)), 30))
