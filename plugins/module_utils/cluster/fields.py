"""Reads fields safely from an object that the API server may not have validated, such as one from a manifest."""

from __future__ import annotations

from typing import Any

from .client import Json


class Malformed(TypeError):
    """Says what is wrong with an object, and quotes none of its values."""


def part(value: Any, *path: str) -> Json:
    """The dictionary at `path`. Absent and null read as empty; any other shape raises."""
    for key in path:
        value = value.get(key)
        if value is None:
            return {}
    if not isinstance(value, dict):
        raise Malformed(f"{'.'.join(path)} is not a dictionary")
    return value


def entries(value: Json, key: str) -> list[Any]:
    """The list under `key`, without the nulls that templates leave behind."""
    found = value.get(key)
    if found is None:
        return []
    if not isinstance(found, list):
        raise Malformed(f"{key} is not a list")
    return [entry for entry in found if entry is not None] if None in found else found


def text(value: object) -> str:
    """A scalar as the API would store it: YAML reads an unquoted label value as a number or a boolean."""
    if isinstance(value, str):
        return value
    return "" if value is None else str(value).lower()
