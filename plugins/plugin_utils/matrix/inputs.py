"""Reads dates, booleans and keys as people type them."""

from __future__ import annotations

import calendar
import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils.errors import RolloutError

_DATE = re.compile(r"(\d{4})[-/.](\d{1,2})(?:[-/.](\d{1,2})(?:[T ]\d\d:\d\d[\d:.+ Z-]*)?)?", re.ASCII)


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    if isinstance(value, (Mapping, list, tuple)):
        return "a dictionary" if isinstance(value, Mapping) else "a list"
    text = repr(str(value)) if isinstance(value, (str, date)) else repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def plain_name(value: object) -> str:
    """`GPU-Operator` and `gpu operator` both become `gpu_operator`."""
    return "_".join(str(value).lower().replace("-", " ").split())


def suggestion(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    nearest = difflib.get_close_matches(name[:80], names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Use one of: {', '.join(names)}."


def read_choice(value: object, choices: Collection[str], key: str) -> str:
    name = plain_name(value)
    if name not in choices:
        raise RolloutError(f"{key}: {shown(value)} is not a known value.", suggestion(name, choices))
    return name


def read_fields(
    value: object, known: Collection[str], where: str, aliases: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """A dictionary with its keys in plain form. A null value counts as left out."""
    if not isinstance(value, Mapping):
        raise RolloutError(f"{where}: expected a dictionary, got {shown(value)}.", suggestion("", known))
    fields: dict[str, Any] = {}
    for key, item in value.items():
        name = key if key in known else plain_name(key)
        name = (aliases or {}).get(name, name)
        if name not in known:
            raise RolloutError(f"{where}: unknown key {shown(key)}.", suggestion(name, known))
        if name in fields:
            raise RolloutError(f"{where}: {name} is given twice, once as {shown(key)}.", "Keep one of them.")
        fields[name] = item
    return {name: item for name, item in fields.items() if item is not None}


def read_switch(value: object, key: str) -> bool:
    try:
        return bool(boolean(str(value)))
    except TypeError:
        raise RolloutError(f"{key}: {shown(value)} is neither true nor false.", "Write true or false.") from None


def read_text(value: object, key: str) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)) or not str(value).strip():
        raise RolloutError(f"{key}: expected text, got {shown(value)}.", "Write a few words, in quotes.")
    return str(value).strip()


def read_date(value: object, key: str) -> date:
    """A date, year first. A month alone means its last day."""
    if isinstance(value, (date, datetime)):
        return date(value.year, value.month, value.day)
    match = _DATE.fullmatch(value.strip()) if isinstance(value, str) else None
    if match:
        year, month = int(match[1]), int(match[2])
        try:
            return date(year, month, int(match[3]) if match[3] else calendar.monthrange(year, month)[1])
        except ValueError:
            pass
    raise RolloutError(f"{key}: {shown(value)} is not a date.", "Write it year first, like 2027-03-31.")
