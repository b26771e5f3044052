"""Runs the rules that are data: a resource, an expression, a range of versions and a message."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypedDict

from ...findings import Finding, Severity, finding, unknown
from ...phrases import some
from .check import Check, Want, if_reached
from .expressions import compile_expression
from .journey import Journey, Spans
from .objects import Item, Json, Kind, Ref, declared_in
from .workloads import WORKLOAD_KINDS, Owners, PodSource, Sighting

POD_SPEC = Kind("", "PodSpec")
# Wherever a pod's volumes are declared: in a pod spec, or loose in a custom resource.
POD_VOLUMES = Kind("", "PodVolumes")
_LONGEST_MATCH = 120


class Rule(TypedDict):
    """A rule as the controller hands it over, checked and compiled."""

    id: str
    resources: list[list[str]]  # group, kind, version
    name: str
    expression: str
    component: str
    versions: Spans | None
    errors: Spans | None  # where it is an error, whatever its severity
    severity: Severity
    message: str
    fix: str
    source: str


def _matches(result: Any) -> list[str] | None:
    """None where the result is false to JMESPath; otherwise what to show of it."""
    if result is None or result is False or result in ("", [], {}):
        return None
    values = [] if result is True else result if isinstance(result, list) else [result]
    return [(value if isinstance(value, str) else json.dumps(value))[:_LONGEST_MATCH] for value in values]


class RuleCheck(Check):
    def __init__(self, journey: Journey, owners: Owners, rule: Rule) -> None:
        super().__init__(journey, owners)
        self._rule = rule
        self._search = compile_expression(rule["expression"], f"rule {rule['id']}")
        named = [Kind(*resource) for resource in rule["resources"]]
        self._resources = [kind for kind in named if kind not in (POD_SPEC, POD_VOLUMES)]
        self._reads_volumes = POD_VOLUMES in named
        self.title, self.component = rule["id"], rule["component"]
        self.kinds = list(dict.fromkeys(kind._replace(version="") for kind in self._resources))
        self.reads_pods = len(self._resources) < len(rule["resources"])
        self._matched: dict[Ref, dict[str, None]] = defaultdict(dict)
        self._sightings: dict[Ref, Sighting] = defaultdict(Sighting)
        self._misfits: dict[Ref, None] = {}

    def wants(self) -> Iterable[Want]:
        if self.journey.meets(self.component, self._rule["versions"]) is False:
            return []
        fields = f"metadata.name={self._rule['name']}" if self._rule["name"] else ""
        return [Want(kind, fields) for kind in self._resources] + [
            Want(kind) for kind in WORKLOAD_KINDS if self.reads_pods
        ]

    def _hit(self, ref: Ref, value: Any) -> bool:
        try:
            matches = _matches(self._search(value))
        except (ValueError, TypeError, RecursionError):
            # The library's message quotes the value, which may be confidential.
            self._misfits[ref] = None
            return False
        if matches is not None:
            self._matched[ref].update(dict.fromkeys(matches))
        return matches is not None

    def see(self, item: Item) -> None:
        version = str(item.body["apiVersion"]).rpartition("/")[2]
        is_meant = item.kind in self._resources or item.kind._replace(version=version) in self._resources
        if is_meant and self._rule["name"] in ("", item.ref.name) and self._hit(item.ref, item.body):
            self._sightings[item.ref].origin = item.origin

    def see_pods(self, source: PodSource) -> None:
        if self._hit(source.reported_as, source.spec):
            self._sightings[source.reported_as].add(source)

    def see_volumes(self, item: Item, volumes: list[Json]) -> None:
        if self._reads_volumes and self._hit(item.ref, {"volumes": volumes}):
            self._sightings[item.ref].origin = item.origin

    def findings(self) -> Iterator[Finding]:
        rule = self._rule
        meets = self.journey.meets(self.component, rule["versions"])
        if meets is False:
            return
        matched: dict[Ref, dict[str, None]] = defaultdict(dict)
        sightings: dict[Ref, Sighting] = defaultdict(Sighting)
        for ref, matches in self._matched.items():
            subject = self.owners.top(ref) if self._sightings[ref].stages else ref
            matched[subject].update(matches)
            sightings[subject].merge(self._sightings[ref])
        for subject, matches in matched.items():
            yield from if_reached(self._finding(subject, matches, sightings[subject]), meets)
        if self._misfits:
            message = f"Rule {rule['id']} met a value of a type that it cannot handle in {some(self._misfits)}."
            fix = "Correct the objects, or give the expression a default for missing values, as in (field || '')."
            yield unknown("scan-rule-failed", self.component, str(next(iter(self._misfits))), message, fix)

    def _finding(self, subject: Ref, matches: Iterable[str], sighting: Sighting) -> Finding:
        rule = self._rule
        severity = (
            "error" if rule["errors"] and self.journey.meets(self.component, rule["errors"]) else rule["severity"]
        )
        if severity == "error" and sighting.is_history:
            severity = "warning"
        message, fix = (words.replace("{match}", some(matches)) for words in (rule["message"], rule["fix"]))
        place = sighting.place(subject)
        message += (f" Found in {place}." if place else "") + declared_in(sighting.origin)
        return finding(rule["id"], severity, self.component, str(subject), message, fix, rule["source"])
