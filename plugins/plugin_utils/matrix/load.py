"""Reads the data files, and merges the data from feeds and a site's overlay into them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from datetime import date
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.common.dict_transformations import dict_merge

from ...module_utils.errors import RolloutError
from ...module_utils.version import parse_version
from .inputs import plain_name, read_fields, shown, suggestion
from .model import Matrix
from .schema import SECTIONS, build_matrix
from .upstream import updates_in

DATA = Path(__file__).parent / "data"
# What tools/refresh_matrix.py has read from feeds. The other files are edited directly.
FROM_FEEDS = DATA / "upstream.yml"
VARIABLE = "rollout_matrix_overlay"
UPSTREAM = "upstream"
MAX_DEPTH = 12
MAX_VALUES = 20_000
OVERLAY_SOURCE = "the site's overlay"

_BY_VERSION = ("lines", "releases", "cdi_schemas", "minimum_drivers")
_BY_NAME = ("rules", "gpus", "advisories", "events")
_SOURCED = ("lines", "releases", "rules", "gpus", "generations", "advisories")


def _key(key: object, parent: str, where: str) -> str:
    """One spelling for each key, so that `R580` overrides `580` and `GPU-Operator` overrides `gpu_operator`."""
    if parent not in _BY_VERSION:
        return str(key).strip() if parent in _BY_NAME else plain_name(key)
    # 1.38 has lost no zero; 1.4 may have.
    exact = isinstance(key, float) and len(str(key).partition(".")[2]) > 1
    return parse_version(str(key) if exact else key, where).text


def _plain(value: object, where: str, parent: str, depth: int, seen: Iterator[int]) -> Any:
    if depth > MAX_DEPTH or next(seen) > MAX_VALUES:
        raise RolloutError(
            f"overlay: it is nested deeper than {MAX_DEPTH} levels or has more than {MAX_VALUES} values.",
            "Give only the entries that you add or change.",
        )
    if isinstance(value, Mapping):
        result = {}
        for key, item in value.items():
            name = _key(key, parent, where)
            if name in result:
                raise RolloutError(f"{where}: {name} is given twice.", "Keep one of them.")
            result[name] = _plain(item, f"{where}.{name}", name, depth + 1, seen)
            if parent in _SOURCED and isinstance(result[name], dict):
                result[name].setdefault("source", OVERLAY_SOURCE)
        return result
    if isinstance(value, (list, tuple)):
        return [_plain(item, where, "", depth + 1, seen) for item in value]
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, date):
        return value.isoformat()
    raise RolloutError(f"{where}: {shown(value)} is not plain data.", "Use text, numbers, lists and dictionaries.")


def with_upstream(document: Mapping[str, Any], upstream: object, where: str) -> dict[str, Any]:
    components = document["components"]
    return {**document, "components": dict_merge(components, updates_in(upstream, components, where).components)}


@lru_cache(maxsize=1)
def shipped_parts() -> tuple[dict[str, Any], Any]:
    """The reviewed data files as one document, and the shipped `upstream` section."""
    document: dict[str, Any] = {}
    for path in sorted(DATA.glob("*.yml")):
        try:
            part = yaml.load(path.read_bytes(), Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        except yaml.YAMLError as error:
            raise RolloutError(f"{path} is not valid YAML: {error}", "Correct that line.") from error
        document = dict_merge(document, read_fields(part, (*SECTIONS, UPSTREAM), path.name))
    return document, document.pop(UPSTREAM)


def document_of(overlay: Mapping[str, Any]) -> dict[str, Any]:
    """Merges the shipped data, the data from feeds and a plain overlay. The site's own entries win over the feeds."""
    site = read_fields(overlay, (*SECTIONS, UPSTREAM), "overlay")
    for key, entry in site.items():
        if not isinstance(entry, dict):
            raise RolloutError(f"overlay.{key}: expected a dictionary, got {shown(entry)}.", "Write name: entry.")
    written, from_feeds = shipped_parts()
    for key, entry in site.get("components", {}).items():
        if entry is None:
            raise RolloutError(f"overlay.components.{key} is empty.", "Fill it in or leave it out.")
        if key not in written["components"] and not (isinstance(entry, dict) and entry.get("source")):
            raise RolloutError(
                f"overlay.components: {shown(key)} is not a known component.",
                f"{suggestion(key, written['components'])} To add a component, give it a source.",
            )
    sections = {FROM_FEEDS.name: from_feeds, f"overlay.{UPSTREAM}": site.pop(UPSTREAM, None)}
    document = dict_merge(written, site)
    if site and any(sections.values()):
        # The next step relies on valid data.
        build_matrix(document, "overlay")
    for where, upstream in sections.items():
        document = with_upstream(document, upstream or {}, where)
    return dict(dict_merge(document, site))


@lru_cache(maxsize=16)
def _load(overlay_json: str) -> Matrix:
    overlay = json.loads(overlay_json)
    return build_matrix(document_of(overlay), "overlay" if overlay else "matrix")


def plain_overlay(overlay: object) -> Any:
    """The overlay as JSON data, with one spelling for each key. It may be a whole file from `refresh_matrix`."""
    if isinstance(overlay, Mapping) and list(overlay) == [VARIABLE]:
        overlay = overlay[VARIABLE]
    return _plain({} if overlay is None else overlay, "overlay", "", 0, count())


def load_matrix(overlay: Mapping[str, Any] | None = None) -> Matrix:
    """The matrix, with `overlay` merged in: dictionaries merge, other values replace, and null removes an entry."""
    return _load("{}" if overlay is None else json.dumps(plain_overlay(overlay)))
