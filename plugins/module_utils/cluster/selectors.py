"""Label selectors and node selector terms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .client import Json
from .fields import entries, part, text

# Node affinity can also match a Node's name. No label can have this key, so the name is matched like a label.
NODE_NAME = "field:metadata.name"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def accepts(self, value: str | None) -> bool:
        """`value` is None where the label is absent."""
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        try:
            difference = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0


Selector = tuple[Requirement, ...]  # all must hold


def _equalities(labels: Json) -> Selector:
    return tuple(Requirement(key, "In", (text(value),)) for key, value in sorted(labels.items()))


def _expressions(expressions: Iterable[Json], key: str = "") -> Selector:
    return tuple(
        Requirement(
            key or text(item["key"]), text(item["operator"]), tuple(dict.fromkeys(map(text, entries(item, "values"))))
        )
        for item in expressions
    )


def label_selector(selector: Json) -> Selector:
    return _equalities(part(selector, "matchLabels")) + _expressions(entries(selector, "matchExpressions"))


def node_terms(pod_spec: Json) -> tuple[Selector, ...]:
    """A pod's node selector and required node affinity. A node must match one of these; an empty term matches none."""
    always = _equalities(part(pod_spec, "nodeSelector"))
    required = part(pod_spec, "affinity", "nodeAffinity", REQUIRED)
    terms = (
        _expressions(entries(term, "matchExpressions")) + _expressions(entries(term, "matchFields"), NODE_NAME)
        for term in entries(required, "nodeSelectorTerms")
    )
    return tuple(always + term for term in terms if term) if required else (always,)


def matches(requirements: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.accepts(labels.get(requirement.key)) for requirement in requirements)
