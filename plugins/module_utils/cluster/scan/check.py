"""What every detection has in common."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...findings import Finding
from ..client import Kube
from .journey import Journey
from .objects import Item, Json, Kind
from .workloads import Owners, PodSource


class Want(NamedTuple):
    """A list to read from a live cluster."""

    kind: Kind
    fields: str = ""  # a field selector


class Check:
    """Sees each object once and keeps only what it needs of it."""

    title = ""  # completes "Not checked: ..."
    component = "kubernetes"
    kinds: Sequence[Kind] = ()
    reads_pods = False

    def __init__(self, journey: Journey, owners: Owners) -> None:
        self.journey = journey
        self.owners = owners
        self.missed: list[str] = []

    def wants(self) -> Iterable[Want]:
        """What to list first. Nothing, if the check lies outside the journey."""
        return [Want(kind) for kind in self.kinds]

    def then_wants(self) -> Iterable[Want]:
        """What is worth listing only given what the first lists held. These kinds are among `kinds`."""
        return ()

    def see(self, item: Item) -> None:
        """An object of one of `kinds`."""

    def see_pods(self, source: PodSource) -> None:
        """A pod or template, if `reads_pods`."""

    def see_volumes(self, item: Item, volumes: list[Json]) -> None:
        """What a custom resource declares outside its pod specs, if `reads_pods`."""

    def miss(self, what: str) -> None:
        """Something that this check needs could not be read. The survey reports it."""
        self.missed.append(what)

    def ask(self, kube: Kube) -> None:
        """After the lists: what only a live cluster can tell."""

    def findings(self) -> Iterable[Finding]:
        return ()


def if_reached(item: Finding, meets: bool | None) -> list[Finding]:
    """`item` where its rule applies. Where the versions are not known, it turns into an unknown."""
    if meets is None:
        component = item["component"]
        option = "rollout_kubernetes" if component == "kubernetes" else f"{component} in rollout_addons"
        item["severity"] = "info" if item["severity"] == "info" else "warning"
        item["message"] += f" Whether this applies is not known: there is no present or target version of {component}."
        item["fix"] += f" Give {option} to settle it."
        item["unknown"] = True
    return [] if meets is False else [item]
