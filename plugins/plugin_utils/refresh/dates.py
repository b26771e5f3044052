"""Minor versions, driver branches and their ends of life, from version 1 of endoflife.date's API."""

from __future__ import annotations

import re
from typing import TypedDict

from ...module_utils.errors import RolloutError
from ...module_utils.version import Version, parse_version
from ..matrix.inputs import shown
from ..matrix.model import Component
from ..matrix.upstream import Json
from .feed_data import FeedData, day_in, release_in, require_a_known_line
from .source import Source

SITE = "https://endoflife.date"


class _Latest(TypedDict):
    name: str | None


class _Release(TypedDict):
    name: str
    releaseDate: str
    isLts: bool
    isEol: bool
    eolFrom: str | None
    latest: _Latest | None


class _Product(TypedDict):
    name: str
    releases: list[_Release]


class _Response(TypedDict):
    last_modified: str
    result: _Product


def read(product: str, source: Source, component: Component) -> FeedData:
    response: _Response = source.json(_Response, "a product from endoflife.date's /api/v1/products/")
    if response["result"]["name"] != product:
        raise RolloutError(f"{source} is about {shown(response['result']['name'])}, not {product}.")
    modified = day_in(source, response["last_modified"])
    origin = {"source": f"{SITE}/{product}", "checked": modified.isoformat()}
    lines = {}
    for release in response["result"]["releases"]:
        # Each driver branch is there twice, once for Windows.
        if match := re.fullmatch(r"r(\d{1,6})-linux|(\d{1,6}\.\d{1,6})", release["name"], re.ASCII):
            line = parse_version(match[1] or match[2], product)
            lines[line] = {**_line(source, line, release), **origin}
        elif not release["name"].endswith("-windows"):
            raise RolloutError(
                f"{source} has {shown(release['name'])} where a name such as 1.36 or r580-linux belongs."
            )
    require_a_known_line(source, component, lines)
    return FeedData({"lines": {line.text: entry for line, entry in lines.items()}}, modified)


def _line(source: Source, line: Version, release: _Release) -> Json:
    entry: Json = {"released": day_in(source, release["releaseDate"]).isoformat()}
    if release["isLts"]:
        entry["kind"] = "lts"
    if release["eolFrom"] is not None:
        entry["end_of_life"] = day_in(source, release["eolFrom"]).isoformat()
    elif release["isEol"]:
        entry["status"] = "ended"
    name = release["latest"] and release["latest"]["name"]
    latest = release_in(source, name) if name else None
    if latest and latest != line and line.covers(latest):
        entry["latest"] = latest.text
    return entry
