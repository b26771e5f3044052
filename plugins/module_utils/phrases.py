"""Counts and lists as messages give them."""

from __future__ import annotations

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[object], limit: int = 5, separator: str = ", ") -> str:
    """`a, b and 410 more`."""
    everyone = list(names)
    shown = separator.join(map(str, everyone[:limit]))
    return f"{shown} and {len(everyone) - limit:,} more" if len(everyone) > limit else shown
