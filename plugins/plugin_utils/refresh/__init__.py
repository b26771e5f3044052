"""Refreshes the compatibility matrix from upstream's feeds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from ansible.module_utils.common.dict_transformations import dict_merge

from ...module_utils.errors import RolloutError
from ...module_utils.version import find_version
from ..matrix.load import UPSTREAM, with_upstream
from ..matrix.schema import build_matrix
from ..matrix.upstream import Json, updates_in
from .feeds import FEEDS
from .source import Source

_PUBLIC = "upstream"


@dataclass
class Refresh:
    upstream: Json
    changes: list[str]
    to_review: list[str]
    # By feed: the date of the newest thing in it.
    dates: dict[str, date]

    def lines(self) -> list[str]:
        read = ", ".join(f"{name} ({day})" for name, day in self.dates.items())
        return [
            f"Feeds read, with their dates: {read}.",
            *(self.changes or ["They add nothing to the matrix."]),
            *(f"! {note}" for note in self.to_review),
        ]


def refresh(base: Mapping[str, Any], earlier: Iterable[object], locations: Mapping[str, str]) -> Refresh:
    """Builds the `upstream` section from everything that the `earlier` sections and the feeds add to `base`.

    No locations means every feed, at its public address.
    """
    upstream: Json = {}
    for section in filter(None, earlier):
        known = with_upstream(base, upstream, UPSTREAM)["components"]
        upstream = dict_merge(upstream, updates_in(section, known, f"overlay.{UPSTREAM}").components)
    changes: list[str] = []
    to_review: list[str] = []
    dates, errors = {}, []
    for name, feed in FEEDS.items():
        location = locations.get(name) if locations else _PUBLIC
        if location is None:
            continue
        document = with_upstream(base, upstream, UPSTREAM)
        try:
            source = Source(feed.url if location == _PUBLIC else location)
            data = feed.read(source, build_matrix(document, "matrix").components[feed.component])
            updates = updates_in({feed.component: data.entry}, document["components"], UPSTREAM)
            build_matrix(dict_merge(document, {"components": updates.components}), "matrix")
        except RolloutError as error:
            errors.append(f"Feed {name}: {error.cause}")
            continue
        upstream, dates[name] = dict_merge(upstream, updates.components), data.date
        changes += updates.changes
        to_review += updates.to_review + data.notes
    if errors:
        raise RolloutError(
            "\n".join(errors),
            "Nothing was changed. Save the feed again, or check its address in rollout_matrix_feeds and the proxy in"
            " https_proxy. To skip a feed, list only the others in rollout_matrix_feeds.",
        )
    return Refresh(_in_order(upstream), changes, list(dict.fromkeys(to_review)), dates)


def _in_order(value: Any) -> Any:
    """Keys sorted, versions by their numbers, so that two refreshes differ only where the data does."""
    if not isinstance(value, dict):
        return value
    keys = sorted(value, key=lambda key: (version.parts if (version := find_version(key)) else (), key))
    return {key: _in_order(value[key]) for key in keys}
