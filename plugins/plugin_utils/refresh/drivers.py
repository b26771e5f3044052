"""Driver branches and their newest releases, from NVIDIA's list of data centre drivers."""

from __future__ import annotations

from typing import TypedDict

from ...module_utils.errors import RolloutError
from ...module_utils.version import Version
from ..matrix.inputs import shown
from ..matrix.model import Component
from ..matrix.upstream import Json
from .feed_data import FeedData, day_in, release_in, require_a_known_line
from .source import Source

RELEASES = "https://docs.nvidia.com/datacenter/tesla/drivers/releases.json"


class _Driver(TypedDict):
    release_version: str
    release_date: str


class _Branch(TypedDict):
    type: str
    driver_info: list[_Driver]


def read(source: Source, component: Component) -> FeedData:
    branches: dict[str, _Branch] = source.json(dict[str, _Branch], "NVIDIA's releases.json")
    lines: dict[Version, Json] = {}
    for name, branch in branches.items():
        line = release_in(source, name)
        if line is None or len(line.parts) != 1:
            raise RolloutError(f"{source} has {shown(name)} where a branch such as 580 belongs.")
        days = [day_in(source, driver["release_date"]) for driver in branch["driver_info"]]
        versions = [release_in(source, driver["release_version"]) for driver in branch["driver_info"]]
        releases = [version for version in versions if version and version != line and line.covers(version)]
        kind = next((kind for kind in ("lts", "production", "feature") if kind in branch["type"].lower()), None)
        if releases:
            lines[line] = {
                **({"kind": kind} if kind else {}),
                "released": min(days).isoformat(),
                "latest": max(releases).text,
                "source": RELEASES,
                "checked": max(days).isoformat(),
            }
    require_a_known_line(source, component, lines)
    newest = day_in(source, max(entry["checked"] for entry in lines.values()))
    return FeedData({"lines": {line.text: entry for line, entry in lines.items()}}, newest)
