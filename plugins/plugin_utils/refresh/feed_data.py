"""What a feed's reader returns.

It holds only versions, dates and ids that were parsed, and our own constants. Ansible templates the file that they go
into, so no other text from a feed may get there.
"""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from ...module_utils.errors import RolloutError
from ...module_utils.version import Version, find_version
from ..matrix.inputs import read_date, shown
from ..matrix.model import Component
from ..matrix.upstream import Json
from .source import Source


@dataclass
class FeedData:
    # One component of the `upstream` section.
    entry: Json
    date: datetime.date
    notes: list[str] = field(default_factory=list)


def day_in(source: Source, text: str) -> datetime.date:
    """The day in UTC, since Helm writes a time in the zone of whoever packed the chart."""
    day = read_date(text, str(source))
    try:
        moment = datetime.datetime.fromisoformat(text.strip())
        return moment.astimezone(datetime.UTC).date() if moment.tzinfo else day
    except (ValueError, OverflowError):
        return day


def release_in(source: Source, text: str) -> Version | None:
    """None for a release candidate or the like."""
    version = find_version(text)
    if version is None:
        raise RolloutError(f"{source} has {shown(text)} where a version belongs.")
    return None if re.search(r"\d[-~]", text) else version


def require_a_known_line(source: Source, component: Component, lines: Collection[Version]) -> None:
    """Refuses a feed that is empty or about something else, which would otherwise look like one with no updates."""
    if not any(line in component.lines for line in lines):
        raise RolloutError(f"{source} lists no version of {component.title} that the matrix knows.")
