"""Where a pod may run, as far as its required constraints say. Preferences prove nothing and are left out."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from .objects import Json, entries, part, text
from .workloads import PodSource

NODE_NAME = "metadata.name"
_HOSTNAME = "kubernetes.io/hostname"
_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str]

    def accepts(self, value: str | None) -> bool:
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        try:
            number, bound = int(value or ""), int(min(self.values))
        except ValueError:
            return False
        return number > bound if self.operator == "Gt" else number < bound


Term = tuple[Requirement, ...]  # all must hold


class Repulsion(NamedTuple):
    """A required anti-affinity on the host name."""

    namespaces: frozenset[str] | None  # None: every namespace
    selector: Term


class Placement(NamedTuple):
    terms: tuple[Term, ...]  # one must hold
    repulsions: tuple[Repulsion, ...]


ANYWHERE = Placement(((),), ())


def _requirements(expressions: list[Json]) -> Term:
    return tuple(
        Requirement(text(entry["key"]), text(entry["operator"]), frozenset(map(text, entries(entry, "values"))))
        for entry in expressions
    )


def _equalities(labels: Json) -> Term:
    return tuple(Requirement(key, "In", frozenset([text(value)])) for key, value in sorted(labels.items()))


def _selector(selector: Json) -> Term:
    return _equalities(part(selector, "matchLabels")) + _requirements(entries(selector, "matchExpressions"))


def _repulsion(term: Json, namespace: str) -> Repulsion | None:
    # matchLabelKeys narrows a term to one revision, which leaves a rollout unseparated.
    is_narrowed = term.get("matchLabelKeys") or term.get("mismatchLabelKeys")
    if term.get("topologyKey") != _HOSTNAME or term.get("labelSelector") is None or is_narrowed:
        return None
    selector, namespaces = _selector(term["labelSelector"]), frozenset(map(text, entries(term, "namespaces")))
    if term.get("namespaceSelector") is None:
        return Repulsion(namespaces or frozenset([namespace]), selector)
    chosen = _selector(term["namespaceSelector"])
    # A namespace's name is the one label of it that cannot change.
    by_name = len(chosen) == 1 and chosen[0][:2] == (_NAMESPACE_NAME, "In")
    return Repulsion((namespaces | chosen[0].values if by_name else namespaces) if chosen else None, selector)


@lru_cache(maxsize=16384)
def _shared(placement: Placement) -> Placement:
    """One copy in memory for all pods that are placed alike."""
    return placement


def placement_of(source: PodSource) -> Placement:
    spec = source.spec
    if not (spec.get("nodeSelector") or spec.get("affinity")):
        return ANYWHERE
    always = _equalities(part(spec, "nodeSelector"))
    terms = [
        # The DaemonSet controller pins each of its pods by field, which says nothing about the next pod.
        always
        + _requirements(entries(term, "matchExpressions") + ([] if source.is_live else entries(term, "matchFields")))
        for term in entries(part(spec, "affinity", "nodeAffinity", _REQUIRED), "nodeSelectorTerms")
    ]
    rules = entries(part(spec, "affinity", "podAntiAffinity"), _REQUIRED)
    repulsions = (_repulsion(rule, source.ref.namespace) for rule in rules)
    return _shared(Placement(tuple(terms) or (always,), tuple(rule for rule in repulsions if rule)))


def _can_all_hold(requirements: Term) -> bool:
    for key in {requirement.key for requirement in requirements}:
        about = [requirement for requirement in requirements if requirement.key == key]
        named = {value for requirement in about for value in requirement.values}
        # A value that satisfies them all, if there is one, is absent, named, next to a bound, or anything else.
        reach = range(-len(named), len(named) + 1) if any(entry.operator in ("Gt", "Lt") for entry in about) else ()
        near = {str(int(value) + step) for value in named if value.isdecimal() for step in reach}
        if not any(all(entry.accepts(value) for entry in about) for value in (None, "*", *named, *near)):
            return False
    return True


def can_share_a_node(first: Placement, second: Placement) -> bool:
    """Whether some set of node labels satisfies both. Today's nodes do not matter: their labels can change."""
    return any(_can_all_hold(one + other) for one in first.terms for other in second.terms)


def repels(placement: Placement, namespace: str, labels: Mapping[str, str], varying: Collection[str]) -> bool:
    """Whether `placement` surely keeps away from pods with these labels. The keys in `varying` prove nothing."""
    return any(
        (rule.namespaces is None or namespace in rule.namespaces)
        and all(entry.key not in varying and entry.accepts(labels.get(entry.key)) for entry in rule.selector)
        for rule in placement.repulsions
    )
