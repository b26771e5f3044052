"""How long the rest of a roll takes if no node has to wait for a job."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from .scheduler import Candidate, Limits


def seconds_left(
    limits: Limits, pending: Sequence[Candidate], active: int, out: int, done: int | None, each: float
) -> int:
    """Estimates the remaining time from the tightest limit.

    `done` is None without a ramp-up, and `each` is the time that one node takes.
    """
    width = max(1, min(limits.total - out, limits.forks or limits.total))
    left, rounds = len(pending), 0.0
    while done is not None and done + 1 < min(width, left):
        left, done, rounds = left - done - 1, 2 * done + 1, rounds + 1
    pools, zones = Counter(node.place.pool or "" for node in pending), Counter(node.place.zone for node in pending)
    rounds = max(
        rounds + math.ceil(left / width),
        *(math.ceil(count / limits.per_pool.get(pool, width)) for pool, count in pools.items()),
        *(math.ceil(count / (limits.per_zone or width)) for count in zones.values()),
        0,
    )
    # The nodes in progress are half done, on average.
    return round(each * (rounds + (0.5 if active else 0)))
