"""Whether a node's GPU pods would find GPUs elsewhere.

Judges free GPUs, node selectors, required node affinity and taints. CPU, memory, volumes, pod affinity and preemption
are left out, so room that is found here is not a promise.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .client import Json
from .pods import Pod
from .selectors import NODE_NAME, Selector, matches, node_terms
from .tolerations import Toleration, hard_taints, tolerates, tolerations_of


class Demand(NamedTuple):
    """What a pod asks of a node. Replicas ask the same, so the answer is worked out once."""

    gpus: tuple[tuple[str, int], ...]
    terms: tuple[Selector, ...]  # any one will do
    tolerations: tuple[Toleration, ...]


class Room(NamedTuple):
    """A node that takes new pods."""

    name: str
    labels: Mapping[str, str]
    taints: Sequence[Json]
    free: Mapping[str, int]


def demand_of(pod: Pod, gpus: Mapping[str, int]) -> Demand:
    return Demand(tuple(sorted(gpus.items())), node_terms(pod.spec), tolerations_of(pod.spec))


class Placement:
    def __init__(self, rooms: Iterable[Room]) -> None:
        self._rooms = [
            room._replace(labels={**room.labels, NODE_NAME: room.name})
            for room in rooms
            if any(count > 0 for count in room.free.values())
        ]
        self._taints = {room.name: hard_taints(room.taints) for room in self._rooms}
        self._by_label: dict[tuple[str, str], list[Room]] = defaultdict(list)
        for room in self._rooms:
            for label in room.labels.items():
                self._by_label[label].append(room)
        self._suitable: dict[Demand, list[Room]] = {}

    def homeless(self, node: str, pods: Mapping[str, Demand]) -> list[str]:
        """The pods that are left over if this node alone is drained. The largest are placed first."""
        taken: Counter[tuple[str, str]] = Counter()
        left = []
        for pod, demand in sorted(pods.items(), key=lambda item: -sum(dict(item[1].gpus).values())):
            for room in self._rooms_for(demand):
                if room.name != node and all(
                    room.free.get(name, 0) - taken[room.name, name] >= count for name, count in demand.gpus
                ):
                    taken.update({(room.name, name): count for name, count in demand.gpus})
                    break
            else:
                left.append(pod)
        return sorted(left)

    def _rooms_for(self, demand: Demand) -> list[Room]:
        if demand not in self._suitable:
            self._suitable[demand] = [
                room
                for term in demand.terms
                for room in self._candidates(term)
                if all(room.free.get(name, 0) >= count for name, count in demand.gpus)
                and matches(term, room.labels)
                and tolerates(demand.tolerations, self._taints[room.name])
            ]
        return self._suitable[demand]

    def _candidates(self, term: Selector) -> Iterable[Room]:
        """The fewest rooms that one requirement narrows the search to."""
        choices = [
            [self._by_label.get((requirement.key, value), []) for value in requirement.values]
            for requirement in term
            if requirement.operator == "In"
        ]
        groups = min(choices, key=lambda groups: sum(map(len, groups)), default=[self._rooms])
        return (room for group in groups for room in group)
