"""Reads rollout_windows."""

from __future__ import annotations

import difflib
import re
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from ...module_utils.errors import RolloutError
from ..matrix.inputs import shown
from ..schedule.windows import Window
from .values import texts

_MAX_WINDOWS, _MAX_LENGTH = 100, 200
_DAY = 24 * 60
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_GROUPS = {"daily": range(7), "weekdays": range(5), "weekends": range(5, 7), "weekend": range(5, 7)}
_TO = r"\s*(?:[-\u2010-\u2015]|\bto\b)\s*"
_TIMES = re.compile(rf"(?<![\w:])([0-9]{{1,2}}):([0-9]{{2}}){_TO}([0-9]{{1,2}}):([0-9]{{2}})(?![\w:])")
_EXAMPLE = 'Write it like "Sat 22:00-06:00 Europe/Paris". With -e, as JSON: -e \'{"rollout_windows": ["..."]}\'.'
# These are fixed offsets, and people who write them mean a place that has daylight saving time.
_MISLEADING = {"est": "America/New_York", "mst": "America/Denver or America/Phoenix"}


def read_windows(value: Any, key: str) -> list[Window]:
    given = [" ".join(line.split()) for text in texts(value, key) for line in text.splitlines() if line.strip()]
    if len(given) > _MAX_WINDOWS or any(len(text) > _MAX_LENGTH for text in given):
        raise RolloutError(f"{key} is too long.", f"Give up to {_MAX_WINDOWS} windows of {_MAX_LENGTH} characters.")
    return [_window(text, f"{key}: {shown(text)}") for text in given]


def _window(text: str, where: str) -> Window:
    times = list(_TIMES.finditer(text))
    if len(times) > 1:
        raise RolloutError(f"{where} has several time ranges.", "Give each window an item of its own in a list.")
    if not times and re.search(r"[0-9]", text):
        raise RolloutError(f"{where} has no time range on the 24-hour clock.", _EXAMPLE)
    if times:
        days, zone = text[: times[0].start()], text[times[0].end() :]
        start, end = (_minutes(times[0][first], times[0][first + 1], where) for first in (1, 3))
    else:
        (days, _, zone), start, end = text.rpartition(" "), 0, _DAY
    if start == _DAY:
        raise RolloutError(f"{where} begins at 24:00.", "Begin it at 00:00 of the next day.")
    if not zone.strip(" ,()") or not (times or days):
        raise RolloutError(f"{where} lacks a time zone, or its days and times.", _EXAMPLE)
    days_of_week = _days(days.strip(" ,:").lower(), where)
    return Window(text, days_of_week, start, end + _DAY * (end <= start), _zone(zone.strip(" ,()"), where))


def _minutes(hour: str, minute: str, where: str) -> int:
    minutes = int(hour) * 60 + int(minute)
    if int(minute) > 59 or minutes > _DAY:
        raise RolloutError(f"{where}: there is no time {hour}:{minute}.", "Use 00:00 to 24:00.")
    return minutes


def _days(text: str, where: str) -> frozenset[int]:
    days: set[int] = set()
    for part in re.split(r"[\s,/&]+(?:and )?", re.sub(_TO, "-", text or "daily")):
        first, _, last = part.partition("-")
        if part in _GROUPS:
            days.update(_GROUPS[part])
        else:
            start = _day(first, where)
            days.update((start + step) % 7 for step in range((_day(last or first, where) - start) % 7 + 1))
    return frozenset(days)


def _day(word: str, where: str) -> int:
    stem = word.rstrip(".")
    for number, name in enumerate(_DAYS):
        if len(stem) >= 2 and f"{name}s".startswith(stem):
            return number
    near = difflib.get_close_matches(stem, [*_DAYS, *(name[:3] for name in _DAYS), *_GROUPS], n=1, cutoff=0.5)
    fix = f"Did you mean {near[0].capitalize()}?" if near else "Use Mon to Sun, a range such as Mon-Fri, or daily."
    raise RolloutError(f"{where}: {word!r} is not a day.", fix)


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones())}


def _zone(text: str, where: str) -> ZoneInfo:
    names, wanted = _zone_names(), text.lower().replace(" ", "_")
    if wanted in _MISLEADING:
        raise RolloutError(f"{where}: {text} does not follow daylight saving time.", f"Use {_MISLEADING[wanted]}.")
    if wanted in names:
        return ZoneInfo(names[wanted])
    known = {**{name.rpartition("/")[2]: spelt for name, spelt in names.items() if "/" in name}, **names}
    near = difflib.get_close_matches(wanted, known, n=1, cutoff=0.8)
    fix = f"Did you mean {known[near[0]]}?" if near else "Use UTC, or a place such as Europe/Paris."
    raise RolloutError(f"{where}: {text!r} is not a time zone.", fix)
