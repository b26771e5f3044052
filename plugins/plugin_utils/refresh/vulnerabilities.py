"""containerd's advisories, from the Go vulnerability database. Its entries are in the OSV format."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NotRequired, TypedDict

from ...module_utils.errors import RolloutError
from ...module_utils.version import Version, find_version
from ..matrix.inputs import shown
from ..matrix.model import Component
from ..matrix.ranges import at_least
from .feed_data import FeedData, day_in
from .source import Source

DATABASE = "https://vuln.go.dev"
_MODULE = re.compile(r"github\.com/containerd/containerd(?:/v(\d{1,2}))?", re.ASCII)
_ID = re.compile(r"GO-\d{4}-\d{1,8}", re.ASCII)
_ALIAS = re.compile(r"CVE-\d{4}-\d{1,8}|GHSA(?:-[a-z0-9]{4}){3}", re.ASCII)


class _Listed(TypedDict):
    id: str


class _Module(TypedDict):
    path: str
    vulns: list[_Listed]


class _Package(TypedDict):
    name: str


class _Range(TypedDict):
    events: list[dict[str, str]]


class _Affected(TypedDict):
    package: _Package
    ranges: list[_Range]


class _Entry(TypedDict):
    id: str
    modified: str
    withdrawn: NotRequired[str]
    aliases: NotRequired[list[str]]
    affected: list[_Affected]


def read(source: Source, component: Component) -> FeedData:
    index = source.below("index/modules.json")
    modules: list[_Module] = index.json(list[_Module], "the Go vulnerability database's index of modules")
    ids = sorted({item["id"] for module in modules if _MODULE.fullmatch(module["path"]) for item in module["vulns"]})
    if not ids or not all(map(_ID.fullmatch, ids)):
        raise RolloutError(f"{index} does not list containerd's advisories by ids such as GO-2026-6444.")
    known = {advisory.name for advisory in component.advisories}
    advisories, days, notes = {}, [], []
    for id in ids:
        file = source.below(f"ID/{id}.json")
        entry: _Entry = file.json(_Entry, "an OSV entry")
        if entry["id"] != id:
            raise RolloutError(f"{file} is about {shown(entry['id'])}.")
        days.append(day_in(file, entry["modified"]))
        # An advisory that the matrix has by its GHSA id keeps that name when it gets a CVE id.
        names = [*sorted(filter(_ALIAS.fullmatch, entry.get("aliases", []))), id]
        name, page = next((name for name in names if name in known), names[0]), f"https://pkg.go.dev/vuln/{id}"
        spans = list(_fixed_spans(file, entry))
        if "withdrawn" in entry:
            notes += [f"containerd {name} was withdrawn, and stays in the matrix: {page}"] if name in known else []
        elif not spans and name not in known:
            notes.append(f"containerd {name} names no release with a fix, and is left out of the matrix: {page}")
        elif any(component.oldest.version < fixed for _, fixed in spans):
            current = [(first, fixed) for first, fixed in spans if component.oldest.version < fixed]
            affected = [f">={first}, <{fixed}" if first else f"<{fixed}" for first, fixed in current]
            advisories[name] = {"affected": affected, "source": page, "checked": days[-1].isoformat()}
    return FeedData({"advisories": advisories}, max(days), notes)


def _fixed_spans(file: Source, entry: _Entry) -> Iterator[tuple[Version | None, Version]]:
    """Yields each affected range as its first version and its fixed version. A pre-release counts as its release.

    A span with no fix is left out: the database gives one to containerd 1.x wherever an advisory names only 2.x.
    """
    for affected in entry["affected"]:
        module = _MODULE.fullmatch(affected["package"]["name"])
        # 0 is the first version of the module, which for /v2 is 2.0.0.
        start = find_version(f"{module[1]}.0.0") if module and module[1] else None
        first = start
        for event in (event for item in affected["ranges"] for event in item["events"]) if module else ():
            if "introduced" in event:
                first = start if event["introduced"] == "0" else _version(file, event["introduced"])
            elif "fixed" not in event:
                raise RolloutError(f"{file} has an event that is neither `introduced` nor `fixed`.")
            elif not (first and at_least(first, _version(file, event["fixed"]))):
                yield first, _version(file, event["fixed"])


def _version(file: Source, text: str) -> Version:
    version = find_version(text)
    if version is None or len(version.parts) != 3:
        raise RolloutError(f"{file} has {shown(text)} where a version such as 2.3.7 belongs.")
    return version
