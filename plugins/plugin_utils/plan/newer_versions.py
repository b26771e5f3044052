"""Reports available versions that are newer than those that the nodes will have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...module_utils.findings import Finding, finding
from ...module_utils.node.components import facts_of
from ...module_utils.node.facts import Offer
from ...module_utils.version import parse_version
from ..fleet import Fleet, Node
from ..model.plan import end_versions
from ..model.steps import Step
from .offers import newer_version, source_of

NEWER_VERSION = "-newer-build"


def offer_group(node: Node, component: str) -> tuple[object, ...]:
    """A value that is equal for nodes that can share one query of the repositories."""
    state = facts_of(node.known, component)
    return node.node_class, component, state and state.get("source"), id(node.settings)


class NewerVersions:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._offers: dict[tuple[object, ...], Offer] = {
            offer_group(fleet.nodes[host], component): offer
            for host, entry in fleet.snapshot["nodes"].items()
            for component, offer in {**(entry["offers"] or {}), **entry.get("other_offers", {})}.items()
            if entry["facts"]
        }
        self._messages: dict[tuple[object, ...], str | None] = {}

    def findings(self, node: Node, components: Iterable[str], steps: list[Step]) -> Iterator[Finding]:
        ends = {**node.stack, **end_versions(steps)}
        for component in components:
            key = (*offer_group(node, component), ends.get(component))
            if key not in self._messages:
                self._messages[key] = self._message(node, component, ends.get(component))
            if message := self._messages[key]:
                fix = f"Set rollout_{component} to latest, or to that version."
                yield finding(f"{component}{NEWER_VERSION}", "info", component, "", message, fix)

    def _message(self, node: Node, component: str, end: str | None) -> str | None:
        offer = self._offers.get(offer_group(node, component))
        if offer is None or end is None:
            return None
        offered = offer["versions"].get(source_of(node, component) or offer["source"], ())
        version = parse_version(end, component)
        newer = newer_version(self._fleet, component, offered, version, end)
        return (
            f"{component} {newer} is available, and is newer than {end}."
            if newer and not version.covers(newer)
            else None
        )
