"""Timestamps as the API writes them, and waiting to a deadline."""

from __future__ import annotations

import time
from collections.abc import Iterator
from datetime import datetime, timezone


def timestamp(moment: datetime, *, micro: bool = False) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ")


def seconds_between(earlier: object, now: datetime) -> float | None:
    """None where `earlier` is not a timestamp."""
    try:
        moment = datetime.fromisoformat(str(earlier).removesuffix("Z")).replace(tzinfo=timezone.utc)
    except ValueError:
        return None
    return max(0.0, (now - moment).total_seconds())


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._start = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def attempts(self) -> Iterator[None]:
        """Yields at once, then after pauses that grow to 5 s, and a last time at the deadline."""
        began = self.elapsed
        while True:
            yield
            left = self.seconds - self.elapsed
            if left <= 0:
                return
            time.sleep(min(left, 5, 0.2 + (self.elapsed - began) / 10))
