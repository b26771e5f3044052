"""Where a pod may run, as far as its required constraints say. Preferences guarantee nothing and are left out."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from ..fields import entries, part, text
from ..selectors import NODE_NAME, REQUIRED, Requirement, Selector, label_selector, node_terms
from .objects import Json
from .workloads import PodSource

_HOSTNAME = "kubernetes.io/hostname"
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class AntiAffinity(NamedTuple):
    """A required anti-affinity on the host name."""

    namespaces: frozenset[str] | None  # None: every namespace
    selector: Selector


class Placement(NamedTuple):
    terms: tuple[Selector, ...]  # one must hold
    anti_affinities: tuple[AntiAffinity, ...]


ANYWHERE = Placement(((),), ())


def _anti_affinity(term: Json, namespace: str) -> AntiAffinity | None:
    # matchLabelKeys narrows a term to one revision, which leaves a rollout unseparated.
    is_narrowed = term.get("matchLabelKeys") or term.get("mismatchLabelKeys")
    if term.get("topologyKey") != _HOSTNAME or term.get("labelSelector") is None or is_narrowed:
        return None
    selector, namespaces = label_selector(term["labelSelector"]), frozenset(map(text, entries(term, "namespaces")))
    if term.get("namespaceSelector") is None:
        return AntiAffinity(namespaces or frozenset([namespace]), selector)
    chosen = label_selector(term["namespaceSelector"])
    # A namespace's name is the one label of it that cannot change.
    by_name = len(chosen) == 1 and chosen[0][:2] == (_NAMESPACE_NAME, "In")
    return AntiAffinity((namespaces.union(chosen[0].values) if by_name else namespaces) if chosen else None, selector)


@lru_cache(maxsize=16384)
def _shared(placement: Placement) -> Placement:
    """One copy in memory for all pods that are placed alike."""
    return placement


def placement_of(source: PodSource) -> Placement:
    spec = source.spec
    pin = "" if source.is_live else text(spec.get("nodeName"))
    if not (pin or spec.get("nodeSelector") or spec.get("affinity")):
        return ANYWHERE
    terms = node_terms(spec)
    if source.is_live:
        # The DaemonSet controller pins each of its pods by name, which says nothing about the next pod.
        terms = tuple(tuple(entry for entry in term if entry.key != NODE_NAME) for term in terms)
    elif pin:
        terms = tuple((*term, Requirement(NODE_NAME, "In", (pin,))) for term in terms)
    rules = entries(part(spec, "affinity", "podAntiAffinity"), REQUIRED)
    anti_affinities = (_anti_affinity(rule, source.ref.namespace) for rule in rules)
    # A pod that no node can match has a mistake in its manifest, so it is assumed to run anywhere.
    return _shared(Placement(terms or ANYWHERE.terms, tuple(rule for rule in anti_affinities if rule)))


def _can_all_hold(requirements: Selector) -> bool:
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


def has_anti_affinity_to(
    placement: Placement, namespace: str, labels: Mapping[str, str], varying: Collection[str]
) -> bool:
    """Whether `placement` surely keeps away from pods with these labels. The keys in `varying` are not relied on."""
    return any(
        (rule.namespaces is None or namespace in rule.namespaces)
        and all(entry.key not in varying and entry.accepts(labels.get(entry.key)) for entry in rule.selector)
        for rule in placement.anti_affinities
    )
