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
from .selectors import Selector, matches, selector

# Node affinity can also match this field. No label can have this name, so it is filed among them.
_NAME = "field:metadata.name"


class Toleration(NamedTuple):
    key: str
    value: str | None  # None stands for any
    effect: str

    def covers(self, taint: Json) -> bool:
        return (
            self.key in ("", taint["key"])
            and self.effect in ("", taint["effect"])
            and self.value in (None, taint.get("value", ""))
        )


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
    base = selector(pod.spec.get("nodeSelector"))
    required = (
        pod.spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    )
    terms = [_term(term) for term in required["nodeSelectorTerms"]] if required else None
    tolerations = (
        Toleration(
            item.get("key", ""),
            None if item.get("operator") == "Exists" else item.get("value", ""),
            item.get("effect", ""),
        )
        for item in pod.spec.get("tolerations", ())
    )
    return Demand(
        tuple(sorted(gpus.items())),
        (base,) if terms is None else tuple(base + term for term in terms if term),
        tuple(tolerations),
    )


def _term(term: Json) -> Selector:
    fields = [{**item, "key": _NAME} for item in term.get("matchFields", ())]
    return selector(None, [*term.get("matchExpressions", ()), *fields])


class Placement:
    def __init__(self, rooms: Iterable[Room]) -> None:
        self._rooms = [
            room._replace(labels={**room.labels, _NAME: room.name})
            for room in rooms
            if any(count > 0 for count in room.free.values())
        ]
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
                and _tolerated(room.taints, demand.tolerations)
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


def _tolerated(taints: Sequence[Json], tolerations: Sequence[Toleration]) -> bool:
    return all(
        taint["effect"] == "PreferNoSchedule" or any(toleration.covers(taint) for toleration in tolerations)
        for taint in taints
    )
