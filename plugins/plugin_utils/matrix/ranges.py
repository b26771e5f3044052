"""Version ranges that can answer "undecided": 1.34 lies partly inside `>=1.34.2` and partly outside."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ...module_utils.errors import RolloutError
from ...module_utils.version import Version, parse_version

Point = tuple[int, ...]

_FIELDS = 4
_LOWEST: Point = (0,) * _FIELDS
_HIGHEST: Point = (10**9,) * _FIELDS
_CLAUSE = re.compile(r"\s*(>=|<=|==|>|<)?\s*[vr]?(\d{1,6}(?:\.\d{1,6}){0,3})(\+)?\s*", re.ASCII | re.IGNORECASE)
_BELOW = re.compile(r"<\s*[vr]?([\d.]+)", re.ASCII | re.IGNORECASE)


class Span(NamedTuple):
    """Every version from `start` up to, and without, `end`."""

    start: Point
    end: Point


def _point(parts: tuple[int, ...]) -> Point:
    return parts + (0,) * (_FIELDS - len(parts))


def _after(parts: tuple[int, ...]) -> Point:
    return _point((*parts[:-1], parts[-1] + 1))


@lru_cache(maxsize=4096)
def _span(parts: tuple[int, ...]) -> Span:
    return Span(_point(parts), _after(parts))


def span_of(version: Version) -> Span:
    return _span(version.parts)


def at_least(version: Version, minimum: Version) -> bool:
    """Whether every version that `version` may mean is `minimum` or later. 1.20 is at least 1.20.0."""
    return _point(version.parts) >= _point(minimum.parts)


@dataclass(frozen=True)
class Range:
    spans: tuple[Span, ...]
    text: str

    def __str__(self) -> str:
        return self.text

    def holds(self, span: Span) -> bool | None:
        """True if all of `span` is in the range, False if none of it is, and None if only a part is."""
        for start, end in self.spans:
            if start <= span.start and span.end <= end:
                return True
            if start < span.end and span.start < end:
                return None
        return False

    def first_outside(self, span: Span) -> Version | None:
        """The version that ends the last part of the range which `span` touches, if that is written as `<VERSION`."""
        end = max((item.end for item in self.spans if item.start < span.end and span.start < item.end), default=None)
        limits = (parse_version(text, "range") for text in _BELOW.findall(self.text))
        return next((limit for limit in limits if _point(limit.parts) == end), None)

    def starts_after(self, span: Span) -> bool:
        return span.start < self.spans[0].start


def _clause(text: str, where: str) -> Span:
    match = _CLAUSE.fullmatch(text)
    if not match or (match[1] and match[3]):
        raise RolloutError(
            f"{where}: {text.strip()[:60]!r} is not a version range.",
            "Write it like '>=1.33, <=1.36', '580' or '1.7.28+', and give alternatives as a list.",
        )
    parts = tuple(int(part) for part in match[2].split("."))
    first, after = _point(parts), _after(parts)
    if match[3]:
        return Span(first, _after(parts[:2])) if len(parts) > 2 else Span(first, _HIGHEST)
    bounds = {">=": (first, _HIGHEST), ">": (after, _HIGHEST), "<=": (_LOWEST, after), "<": (_LOWEST, first)}
    return Span(*bounds.get(match[1], (first, after)))


def _alternative(text: object, where: str) -> Span:
    if isinstance(text, bool) or not isinstance(text, (str, int)):
        raise RolloutError(f"{where}: {text!r} is not a version range.", "Put it in quotes, like '>=1.33, <=1.36'.")
    clauses = [_clause(clause, where) for clause in str(text).split(",")]
    span = Span(max(clause.start for clause in clauses), min(clause.end for clause in clauses))
    if span.start >= span.end:
        raise RolloutError(f"{where}: no version is in {text!r}.", "A comma means 'and'; give alternatives as a list.")
    return span


def read_range(value: object, where: str) -> Range:
    """`>=1.33, <=1.36`, or a list of alternatives.

    A minor version stands for all its patches, so `<=1.36` includes 1.36.5. `1.7.28+` is 1.7.28 or a later 1.7.
    """
    alternatives = list(value) if isinstance(value, (list, tuple)) and value else [value]
    spans: list[Span] = []
    for span in sorted(_alternative(text, where) for text in alternatives):
        if spans and span.start <= spans[-1].end:
            spans[-1] = Span(spans[-1].start, max(spans[-1].end, span.end))
        else:
            spans.append(span)
    return Range(tuple(spans), " or ".join(str(text).strip() for text in alternatives))
