"""The ids that findings can have: those in findings.yml, and those of the matrix's and the cluster audit's rules."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NotRequired, TypedDict

import yaml

from ...module_utils.node.components import COMPONENTS
from ..cluster_audit.chart import override_rules
from ..cluster_audit.rule_files import load_rules
from ..matrix import Matrix
from ..matrix.stack import UNDECIDED

ANY_UNDECIDED = "{id}" + UNDECIDED


class Entry(TypedDict):
    id: str | list[str]
    severity: str
    meaning: str
    fix: NotRequired[str]


class Area(TypedDict):
    title: str
    about: NotRequired[str]
    findings: NotRequired[list[Entry]]
    rules: NotRequired[str]
    notes: NotRequired[dict[str, str]]


@cache
def areas() -> list[Area]:
    loaded: list[Area] = yaml.safe_load(Path(__file__).with_name("findings.yml").read_text(encoding="utf-8"))
    return loaded


def patterns(entry: Entry) -> list[str]:
    return [entry["id"]] if isinstance(entry["id"], str) else entry["id"]


def expand(pattern: str, matrix: Matrix) -> list[str]:
    """Fills a pattern's placeholders in every way. For `{id}-undecided`, see `known_ids`."""
    components = matrix.components
    if "{other}" in pattern:
        pairs = ((each.slug, components[other].slug) for each in components.values() for other in each.partners)
        return [pattern.format(key=key, other=other) for key, other in pairs]
    if "{key}" in pattern:
        return [pattern.format(key=each.slug) for each in components.values()]
    if "{component}" in pattern:
        return [pattern.format(component=name) for name in COMPONENTS]
    return [] if pattern == ANY_UNDECIDED else [pattern]


def known_ids(matrix: Matrix, site_rules: object = None) -> set[str]:
    """Every id that a finding may have with this matrix and the site's own cluster audit rules."""
    ids = {id for rule in matrix.rules for id in (rule.id, rule.id + UNDECIDED)}
    for area in areas():
        listed = [pattern for entry in area.get("findings", ()) for pattern in patterns(entry)]
        endings = ("", UNDECIDED) if ANY_UNDECIDED in listed else ("",)
        ids.update(id + ending for pattern in listed for id in expand(pattern, matrix) for ending in endings)
    ids.update(rule.query["id"] for rule in load_rules(matrix, site_rules))
    return ids | {rule["id"] for rule in override_rules()}


def useless_waivers(waived: Iterable[str], known: Collection[str]) -> Iterator[str]:
    """Yields a warning for each waived id that no finding has."""
    for id in sorted(set(waived).difference(known)):
        nearest = difflib.get_close_matches(id[:100], known, n=1)
        advice = f"Did you mean {nearest[0]}?" if nearest else "docs/findings.md lists the ids."
        yield f"rollout_waivers names {id}, but no finding has that id, so the waiver does nothing. {advice}"
