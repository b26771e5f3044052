"""Label selectors and node selector terms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .client import Json


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        try:
            difference = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0


Selector = tuple[Requirement, ...]


def selector(labels: Mapping[str, str] | None, expressions: Iterable[Json] | None = None) -> Selector:
    return (
        *(Requirement(key, "In", (value,)) for key, value in (labels or {}).items()),
        *(Requirement(item["key"], item["operator"], tuple(item.get("values") or ())) for item in expressions or ()),
    )


def matches(requirements: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.holds(labels) for requirement in requirements)
