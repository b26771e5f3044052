"""Weekly maintenance windows, and when they next open and close."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

# A window may be an hour short in the week of a clock change, so one week ahead is not enough to look.
_DAYS_AHEAD = 22


@dataclass(frozen=True)
class Window:
    text: str
    days: frozenset[int]  # on which it begins; Monday is 0
    start: int  # minutes from that day's midnight, by the wall clock
    end: int  # likewise, so above 1,440 where it ends on the next day
    zone: ZoneInfo


class Opening(NamedTuple):
    start: datetime
    end: datetime


def openings(windows: Sequence[Window], now: datetime) -> list[Opening]:
    """The current opening and those of the next three weeks. Adjacent or overlapping windows are merged."""
    merged: list[Opening] = []
    for opening in sorted(item for window in windows for item in _occurrences(window, now)):
        if merged and opening.start <= merged[-1].end:
            merged[-1] = Opening(merged[-1].start, max(merged[-1].end, opening.end))
        else:
            merged.append(opening)
    return [opening for opening in merged if opening.end > now]


def next_slot(windows: Sequence[Window], now: datetime, seconds: float) -> Opening | None:
    """The span from the earliest start for work of that length to the end of its window. None if no window fits."""
    slots = (Opening(max(opening.start, now), opening.end) for opening in openings(windows, now))
    return next((slot for slot in slots if slot.start + timedelta(seconds=seconds) <= slot.end), None)


def _occurrences(window: Window, now: datetime) -> Iterator[Opening]:
    today = now.astimezone(window.zone).date()
    for day in (today + timedelta(days=offset) for offset in range(-1, _DAYS_AHEAD)):
        if day.weekday() in window.days:
            yield Opening(_moment(day, window.start, window.zone), _moment(day, window.end, window.zone))


def _moment(day: date, minutes: int, zone: ZoneInfo) -> datetime:
    """When the wall clock first shows that time, or jumps over it."""
    wall = datetime.combine(day, time()) + timedelta(minutes=minutes)
    moment = min(wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    while moment.astimezone(zone).replace(tzinfo=None) < wall:
        moment += timedelta(minutes=1)
    return moment
