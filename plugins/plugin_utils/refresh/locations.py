"""Reads `rollout_matrix_feeds`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import RolloutError
from ..matrix.inputs import plain_name, suggestion
from .feeds import FEEDS

_KEY = "rollout_matrix_feeds"


def read_locations(given: Mapping[str, Any]) -> dict[str, str]:
    """Returns each feed's location. Errors quote no value or odd key, because either may be a URL with a password."""
    locations = {}
    for key, value in given.items():
        name = plain_name(key)
        if name not in FEEDS:
            which = name if name.isidentifier() else "one of the keys"
            raise RolloutError(f"{_KEY}: {which} is not a feed.", suggestion(name, FEEDS))
        if name in locations:
            raise RolloutError(f"{_KEY}: {name} is given twice.", "Keep one of them.")
        if not (isinstance(value, str) and value.strip()):
            raise RolloutError(
                f"{_KEY}: {name} names no location.", "Give a URL, a file or `upstream`, or leave that feed out."
            )
        locations[name] = value.strip()
    return locations
