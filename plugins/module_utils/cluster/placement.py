"""Whether a node's GPU pods would find GPUs elsewhere.

It considers free GPUs, node selectors, required node affinity and taints. CPU, memory, volumes, pod affinity and
preemption
are left out, so a pod that fits here may still not be scheduled.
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


class SpareCapacity(NamedTuple):
    """The free GPUs of a schedulable node."""

    name: str
    labels: Mapping[str, str]
    taints: Sequence[Json]
    free: Mapping[str, int]


def demand_of(pod: Pod, gpus: Mapping[str, int]) -> Demand:
    return Demand(tuple(sorted(gpus.items())), node_terms(pod.spec), tolerations_of(pod.spec))


class Placement:
    def __init__(self, spares: Iterable[SpareCapacity]) -> None:
        self._spares = [
            spare._replace(labels={**spare.labels, NODE_NAME: spare.name})
            for spare in spares
            if any(count > 0 for count in spare.free.values())
        ]
        self._taints = {spare.name: hard_taints(spare.taints) for spare in self._spares}
        self._by_label: dict[tuple[str, str], list[SpareCapacity]] = defaultdict(list)
        for spare in self._spares:
            for label in spare.labels.items():
                self._by_label[label].append(spare)
        self._suitable: dict[Demand, list[SpareCapacity]] = {}

    def unschedulable(self, node: str, pods: Mapping[str, Demand]) -> list[str]:
        """The pods that fit on no other node if this node alone is drained. The largest are placed first."""
        taken: Counter[tuple[str, str]] = Counter()
        left = []
        for pod, demand in sorted(pods.items(), key=lambda item: -sum(dict(item[1].gpus).values())):
            for spare in self._spares_for(demand):
                if spare.name != node and all(
                    spare.free.get(name, 0) - taken[spare.name, name] >= count for name, count in demand.gpus
                ):
                    taken.update({(spare.name, name): count for name, count in demand.gpus})
                    break
            else:
                left.append(pod)
        return sorted(left)

    def _spares_for(self, demand: Demand) -> list[SpareCapacity]:
        if demand not in self._suitable:
            self._suitable[demand] = [
                spare
                for term in demand.terms
                for spare in self._candidates(term)
                if all(spare.free.get(name, 0) >= count for name, count in demand.gpus)
                and matches(term, spare.labels)
                and tolerates(demand.tolerations, self._taints[spare.name])
            ]
        return self._suitable[demand]

    def _candidates(self, term: Selector) -> Iterable[SpareCapacity]:
        """The nodes that satisfy the term's most selective requirement."""
        choices = [
            [self._by_label.get((requirement.key, value), []) for value in requirement.values]
            for requirement in term
            if requirement.operator == "In"
        ]
        groups = min(choices, key=lambda groups: sum(map(len, groups)), default=[self._spares])
        return (spare for group in groups for spare in group)
