"""Finds the objects that match the expression of a rule."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypedDict

from .collector import Collector, ListRequest
from .expressions import compile_expression
from .objects import Item, Json, Kind, Ref
from .version_range import Spans, VersionRange
from .workloads import WORKLOAD_KINDS, Occurrence, Owners, PodSource

POD_SPEC = Kind("", "PodSpec")
# Wherever a pod's volumes are declared: in a pod spec, or loose in a custom resource.
POD_VOLUMES = Kind("", "PodVolumes")
_LONGEST_MATCH = 120


class Query(TypedDict):
    """The part of a rule that says what to look for, as the controller hands it over."""

    id: str
    resources: list[list[str]]  # group, kind, version
    name: str
    expression: str
    component: str
    versions: Spans | None
    reads_patches: bool


def _matches(result: Any) -> list[str] | None:
    """None where the result is false to JMESPath; otherwise what to show of it."""
    if result is None or result is False or result in ("", [], {}):
        return None
    values = [] if result is True else result if isinstance(result, list) else [result]
    return [(value if isinstance(value, str) else json.dumps(value))[:_LONGEST_MATCH] for value in values]


class RuleCollector(Collector):
    def __init__(self, version_range: VersionRange, owners: Owners, rule: Query) -> None:
        super().__init__(version_range, owners)
        self._rule = rule
        self._search = compile_expression(rule["expression"], f"rule {rule['id']}")
        named = [Kind(*resource) for resource in rule["resources"]]
        self._resources = [kind for kind in named if kind not in (POD_SPEC, POD_VOLUMES)]
        self._reads_volumes = POD_VOLUMES in named
        self.key, self.title, self.component = f"rule {rule['id']}", rule["id"], rule["component"]
        self.reads_patches = rule["reads_patches"]
        self.kinds = list(dict.fromkeys(kind._replace(version="") for kind in self._resources))
        self.reads_pods = len(self._resources) < len(rule["resources"])
        self._matched: dict[Ref, dict[str, None]] = defaultdict(dict)
        self._occurrences: dict[Ref, Occurrence] = defaultdict(Occurrence)
        self._failures: dict[tuple[Ref, str], None] = {}

    def needs(self) -> Iterable[ListRequest]:
        if self.version_range.meets(self.component, self._rule["versions"]) is False:
            return []
        fields = f"metadata.name={self._rule['name']}" if self._rule["name"] else ""
        return [ListRequest(kind, fields) for kind in self._resources] + [
            ListRequest(kind) for kind in WORKLOAD_KINDS if self.reads_pods
        ]

    def _hit(self, ref: Ref, origin: str, value: Any) -> bool:
        try:
            matches = _matches(self._search(value))
        except (ValueError, TypeError, RecursionError):
            # The library's message quotes the value, which may be confidential.
            self._failures[ref, origin] = None
            return False
        if matches is not None:
            self._matched[ref].update(dict.fromkeys(matches))
        return matches is not None

    def see(self, item: Item) -> None:
        version = str(item.body["apiVersion"]).rpartition("/")[2]
        is_meant = item.kind in self._resources or item.kind._replace(version=version) in self._resources
        if is_meant and self._rule["name"] in ("", item.ref.name) and self._hit(item.ref, item.origin, item.body):
            self._occurrences[item.ref].origins[item.origin] = None

    def see_pods(self, source: PodSource) -> None:
        if self._hit(source.reported_as, source.item.origin, source.spec):
            self._occurrences[source.reported_as].add(source)

    def see_volumes(self, item: Item, volumes: list[Json]) -> None:
        if self._reads_volumes and self._hit(item.ref, item.origin, {"volumes": volumes}):
            self._occurrences[item.ref].origins[item.origin] = None

    def result(self) -> Json:
        matched: dict[Ref, dict[str, None]] = defaultdict(dict)
        occurrences: dict[Ref, Occurrence] = defaultdict(Occurrence)
        for ref, matches in self._matched.items():
            subject = self.owners.top(ref) if self._occurrences[ref].stages else ref
            matched[subject].update(matches)
            occurrences[subject].merge(self._occurrences[ref])
        hits = [
            {
                "subject": str(subject),
                "origin": seen.origin,
                "matches": list(matched[subject]),
                "place": seen.place(subject),
                "is_history": seen.is_history,
            }
            for subject, seen in occurrences.items()
        ]
        failures = [{"subject": str(ref), "origin": origin} for ref, origin in self._failures]
        return {"hits": hits, "failures": failures, "missed": self.missed}
