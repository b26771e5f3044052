"""What every collector has in common.

A collector runs where the kubeconfig is, and reduces a cluster's objects to the few that matter to one check, so that
they need not all reach the controller. Whether that is a problem, and how severe, plugin_utils/cluster_audit decides.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..client import Kube
from .objects import Item, Json, Kind
from .version_range import VersionRange
from .workloads import Owners, PodSource


class ListRequest(NamedTuple):
    """A list to read from a live cluster."""

    kind: Kind
    fields: str = ""  # a field selector


class Collector(ABC):
    """Sees each object once and keeps only what it needs of it."""

    key = ""  # of its result in the survey
    title = ""  # completes "Not checked: ..."
    component = "kubernetes"
    kinds: Sequence[Kind] = ()
    reads_pods = False
    reads_patches = False  # a Kustomize patch shows what it adds, but not what the object lacks

    def __init__(self, version_range: VersionRange, owners: Owners) -> None:
        self.version_range = version_range
        self.owners = owners
        self.missed: list[str] = []

    def needs(self) -> Iterable[ListRequest]:
        """What to list first. A collector that does not apply to the version range lists nothing."""
        return [ListRequest(kind) for kind in self.kinds]

    def needs_next(self) -> Iterable[ListRequest]:
        """What to list next, depending on what the first lists contained. These kinds are among `kinds`."""
        return ()

    def see(self, item: Item) -> None:
        """An object of one of `kinds`."""
        return

    def see_pods(self, source: PodSource) -> None:
        """A pod or template, if `reads_pods`."""
        return

    def see_volumes(self, item: Item, volumes: list[Json]) -> None:
        """What a custom resource declares outside its pod specs, if `reads_pods`."""
        return

    def miss(self, what: str) -> None:
        """Records that something which this collector needs could not be read."""
        self.missed.append(what)

    def ask(self, kube: Kube) -> None:
        """Makes any further requests to a live cluster, after all lists have been read."""
        return

    @abstractmethod
    def result(self) -> Any:
        """What was collected, as JSON."""
