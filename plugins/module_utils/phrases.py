"""Formats counts and lists for messages."""

from __future__ import annotations

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[object], limit: int = 5, separator: str = ", ") -> str:
    """Joins the first `limit` names and counts the rest: `a, b and 410 more`."""
    items = list(names)
    shown = separator.join(map(str, items[:limit]))
    return f"{shown} and {len(items) - limit:,} more" if len(items) > limit else shown
