"""Holds each class of nodes after its first success, for the soak and the user's confirmation. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ....module_utils.cluster.dra import DRA_GPU
from ....module_utils.cluster.facts import ClusterNode
from ...settings import FleetSettings
from ..model import RollNode


class Baseline(NamedTuple):
    """A canary as it was uncordoned."""

    boot_id: str | None
    allocatable: dict[str, int]


@dataclass
class _Hold:
    canaries: dict[str, Baseline] = field(default_factory=dict)
    until: float | None = None  # the end of the soak, once that has begun
    is_soaked: bool = False
    is_asked: bool = False


class Canaries:
    def __init__(self, settings: FleetSettings) -> None:
        self._settings = settings
        self.held: dict[str, _Hold] = {}
        self._passed: set[str] = set()

    def add(self, host: str, node: RollNode, k8s_node: ClusterNode | None) -> None:
        """Records a finished canary.

        It must keep the GPUs that it advertises now, and regain those that it had before.
        """
        if (self._settings.soak or self._settings.confirm) and node["node_class"] not in self._passed:
            most = Counter(_gpus(k8s_node) if k8s_node else {}) | Counter(node["allocatable"])
            baseline = Baseline(k8s_node["boot_id"] if k8s_node else None, dict(most))
            self.held.setdefault(node["node_class"], _Hold()).canaries[host] = baseline

    def keep_only(self, classes: Collection[str]) -> None:
        """Drops the holds of all other classes, which have no node left to start."""
        self.held = {node_class: hold for node_class, hold in self.held.items() if node_class in classes}

    @property
    def watched(self) -> dict[str, Baseline]:
        holds = self.held.values() if self._settings.soak else ()
        return {host: baseline for hold in holds for host, baseline in hold.canaries.items()}

    def problems(self, k8s_nodes: Mapping[str, ClusterNode]) -> dict[str, tuple[str, Baseline]]:
        return {
            host: (found, was) for host, was in self.watched.items() if (found := _problem(was, k8s_nodes.get(host)))
        }

    @property
    def soaking(self) -> list[str]:
        """The canaries whose soak has begun, and was not yet seen to be over."""
        holds = self.held.values() if self._settings.soak else ()
        return [host for hold in holds if hold.until is not None and not hold.is_soaked for host in hold.canaries]

    def advance(self, now: float, active_classes: Collection[str], gates_are_open: bool) -> list[str]:
        """Returns the canaries whose soak has just begun.

        It begins when no node of the class is in progress, and again after the gates could not be queried.
        """
        begun = []
        for node_class, hold in list(self.held.items()):
            if self._settings.soak and not (gates_are_open or hold.is_soaked):
                hold.until = None
            elif hold.until is None and node_class not in active_classes:
                hold.until = now + self._settings.soak
                begun += list(hold.canaries) if self._settings.soak else []
            hold.is_soaked = hold.until is not None and now >= hold.until
            if hold.is_soaked and not self._settings.confirm:
                self._pass(node_class)
        return begun

    def to_confirm(self, active_classes: Collection[str]) -> list[str]:
        """The canaries to ask about now. One question covers all classes, so it waits for the others' canaries."""
        holds = self.held.values()
        are_soaked = all(hold.is_soaked and not hold.is_asked for hold in holds)
        if not (self._settings.confirm and are_soaked and self._passed.issuperset(active_classes)):
            return []
        for hold in holds:
            hold.is_asked = True
        return [host for hold in holds for host in hold.canaries]

    def confirm(self) -> None:
        for node_class in [node_class for node_class, hold in self.held.items() if hold.is_asked]:
            self._pass(node_class)

    def _pass(self, node_class: str) -> None:
        del self.held[node_class]
        self._passed.add(node_class)


def _gpus(k8s_node: ClusterNode) -> dict[str, int]:
    return {**k8s_node["allocatable"], DRA_GPU: k8s_node.get("devices", 0)}


def _problem(was: Baseline, latest: ClusterNode | None) -> str | None:
    if latest is None or not latest["ready"]:
        return "was not Ready"
    if latest["boot_id"] != was.boot_id:
        return "rebooted"
    lost = any(_gpus(latest).get(name, 0) < count for name, count in was.allocatable.items())
    return "lost GPUs" if lost else None
