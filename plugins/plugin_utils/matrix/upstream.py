"""The `upstream` section: the data from feeds, and how much of it the matrix accepts.

It accepts what is new or stricter, and nothing else. The same code decides what a refresh writes and what a load
applies, so a section that is old or was edited cannot loosen the matrix either.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.errors import RolloutError
from ...module_utils.version import Version, parse_version
from .inputs import read_choice, read_date, read_fields, read_text, shown
from .ranges import read_range

Json = dict[str, Any]

_ORIGIN = ("source", "checked")
_LINE = ("kind", "status", "released", "end_of_life", "planned", "latest", "releases", "reviewed", *_ORIGIN)
_RELEASE = ("released", "bundles", "from_chart", "reviewed", *_ORIGIN)


@dataclass
class Updates:
    """`components` has the shape of the data, and holds only what changes. The other fields are lines to print."""

    components: Json = field(default_factory=dict)
    changes: list[str] = field(default_factory=list)
    to_review: list[str] = field(default_factory=list)

    def add(self, path: tuple[str, ...], values: Mapping[str, Any], change: str = "") -> None:
        place = self.components
        for key in path:
            place = place.setdefault(key, {})
        place.update(values)
        self.changes += [change] if change else []


def updates_in(upstream: object, components: Mapping[str, Any], where: str) -> Updates:
    """What `upstream` adds to `components`, which is valid data. An entry or field that is null there stays so."""
    updates = Updates()
    for key, value in read_fields(upstream, components, where).items():
        feed, existing = read_fields(value, ("lines", "advisories"), f"{where}.{key}"), components[key]
        for version, line, at in _by_version(feed, "lines", f"{where}.{key}"):
            _line(updates, key, existing, version, read_fields(line, _LINE, at), at)
        for name, advisory in _table(feed, "advisories", f"{where}.{key}").items():
            at = f"{where}.{key}.advisories.{name}"
            _advisory(updates, key, existing, name, read_fields(advisory, ("affected", *_ORIGIN), at), at)
    return updates


def _table(entry: Mapping[str, Any], name: str, where: str = "") -> Json:
    table = entry.get(name) or {}
    if not isinstance(table, dict):
        raise RolloutError(f"{where}.{name}: expected a dictionary, got {shown(table)}.", "Write key: value.")
    return table


def _by_version(entry: Mapping[str, Any], name: str, where: str = "") -> list[tuple[Version, Any, str]]:
    """Oldest first."""
    place = f"{where}.{name}"
    rows = [(parse_version(key, place), item, f"{place}.{key}") for key, item in _table(entry, name, where).items()]
    return sorted(rows, key=lambda row: row[0])


def _is_past_review(version: Version, entry: Mapping[str, Any], name: str) -> bool:
    """Whether it is newer than all that were reviewed. An older one stays unknown: no range is known to fit it."""
    reviewed = [known for known, item, _ in _by_version(entry, name) if item is None or item.get("reviewed", True)]
    return all(known < version for known in reviewed)


def _only(entry: Mapping[str, Any], *names: str) -> Json:
    return {name: entry[name] for name in names if name in entry}


def _line(updates: Updates, key: str, component: Json, version: Version, feed: Json, where: str) -> None:
    lines, path = _table(component, "lines"), (key, "lines", version.text)
    title = component.get("title", key)
    label = f"{title} {'R' if len(version.parts) == 1 else ''}{version}"
    if version.text not in lines and lines and _is_past_review(version, component, "lines"):
        since = f", released {feed['released']}" if "released" in feed else ""
        updates.add(path, {**_only(feed, "kind", "released", *_ORIGIN), "reviewed": False}, f"+ {label}{since}")
        existing: Json = {"reviewed": False}
    elif lines.get(version.text) is None:
        return
    else:
        existing = lines[version.text]
    if not existing.get("reviewed", True):
        updates.to_review.append(f"{label} counts as unknown until its support ranges are added to the matrix.")
    _end_of_life(updates, path, label, existing, feed, where)
    _latest(updates, path, label, existing, feed, where)
    for release, entry, at in _by_version(feed, "releases", where):
        _release(updates, path, f"{title} {release}", existing, release, read_fields(entry, _RELEASE, at))


def _end_of_life(updates: Updates, path: tuple[str, ...], label: str, existing: Json, feed: Json, where: str) -> None:
    present = read_date(existing["end_of_life"], where) if existing.get("end_of_life") else None
    if present is None and ("end_of_life" in existing or existing.get("status") == "ended"):
        return
    if "end_of_life" not in feed:
        if present is None and "status" in feed:
            updates.add(path, {"status": read_choice(feed["status"], ("ended",), where)}, f"+ {label}: has ended")
        return
    day = read_date(feed["end_of_life"], f"{where}.end_of_life")
    # Where a vendor names only a month, endoflife.date picks a day in it. That is not a change.
    is_same_month = present is not None and (day.year, day.month) == (present.year, present.month)
    if present is None:
        updates.add(path, {"end_of_life": day.isoformat()}, f"+ {label}: end of life {day}")
    elif day < present and not is_same_month:
        updates.add(
            path, {"end_of_life": day.isoformat(), "planned": False}, f"~ {label}: end of life {present} -> {day}"
        )
    elif not is_same_month:
        updates.to_review.append(f"{label}: a feed gives {day} as its end of life. The earlier date, {present}, stays.")


def _latest(updates: Updates, path: tuple[str, ...], label: str, existing: Json, feed: Json, where: str) -> None:
    if "latest" not in feed:
        return
    latest = parse_version(feed["latest"], f"{where}.latest")
    if not existing.get("latest"):
        updates.add(path, {"latest": latest.text}, f"+ {label}: latest release {latest}")
    elif latest > parse_version(existing["latest"], where):
        updates.add(path, {"latest": latest.text}, f"~ {label}: latest release {existing['latest']} -> {latest}")


def _release(
    updates: Updates, line_path: tuple[str, ...], label: str, line: Json, version: Version, feed: Json
) -> None:
    releases, path = _table(line, "releases"), (*line_path, "releases", version.text)
    bundles, existing = _table(feed, "bundles", label), releases.get(version.text)
    if not bundles:
        return
    if version.text not in releases and _is_past_review(version, line, "releases"):
        since = f", released {feed['released']}" if "released" in feed else ""
        listed = ", ".join(f"{name} {tag}" for name, tag in bundles.items())
        updates.add(
            path, {**_only(feed, "released", "bundles", *_ORIGIN), "reviewed": False}, f"+ {label}{since}: {listed}"
        )
    elif existing is not None and not (existing.get("bundles") and existing.get("from_chart", True)):
        before = _table(existing, "bundles")
        moves = [
            f"{name} {before.get(name, 'unknown')} -> {tag}" for name, tag in bundles.items() if before.get(name) != tag
        ]
        change = f"~ {label}, from its chart: {', '.join(moves) or 'the same versions as the matrix had'}"
        updates.add(path, {**_only(feed, "released", "bundles"), "from_chart": True}, change)


def _advisory(updates: Updates, key: str, component: Json, name: str, feed: Json, where: str) -> None:
    advisories, label = _table(component, "advisories"), f"{component.get('title', key)} {name}"
    existing = advisories.get(name, {})
    if existing is None:
        return
    present = _ranges(existing.get("affected", []), where)
    known = read_range(present, where) if present else None
    added = [
        text
        for text in _ranges(feed.get("affected"), f"{where}.affected")
        if not (known and all(known.holds(span) for span in read_range(text, where).spans))
    ]
    if added:
        values = {"affected": present + added, **({} if existing else _only(feed, *_ORIGIN))}
        change = f"~ {label}: also affects" if existing else f"+ {label}: affects"
        updates.add((key, "advisories", name), values, f"{change} {' or '.join(added)}")


def _ranges(value: object, where: str) -> list[str]:
    return [read_text(item, where) for item in (value if isinstance(value, list) else [value])]
