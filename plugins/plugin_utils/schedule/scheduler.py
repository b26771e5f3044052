"""The sliding window: given how things stand, which nodes start now, and which are cordoned to wait for their jobs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple


class Place(NamedTuple):
    """The zone and pool whose limits a node counts against, besides the total."""

    zone: str = ""
    pool: str | None = None  # None where it is not known


class Candidate(NamedTuple):
    host: str
    node_class: str = ""  # hardware and OS class: each has a canary and a ramp-up of its own
    place: Place = Place()
    priority: int = 0
    position: int = 0  # in the plan
    resumed: bool = False  # an earlier run left it unfinished, so it must stay cordoned
    obstructed: bool = False  # its drain is expected to be blocked
    cordoned: bool = False  # by us, so it has a slot already
    busy: bool = False  # it has pods to wait for
    gpus: int = 0  # in use
    pods: int = 0
    jobs: tuple[str, ...] = ()  # the workloads that it may share with other nodes
    job_age: float = 0  # seconds since the oldest of its jobs started


@dataclass(frozen=True)
class Limits:
    total: int
    per_zone: int | None = None
    per_pool: Mapping[str, int] = field(default_factory=dict)
    forks: int | None = None  # how many nodes Ansible can work on at once

    def of_pool(self, pool: str | None, unplaced: int) -> int | None:
        """The pool's limit, less the unavailable nodes whose pool is unknown, but at least 1."""
        size = self.per_pool.get(pool or "")
        return None if size is None else max(1, size - unplaced)


@dataclass(frozen=True)
class Situation:
    pending: Sequence[Candidate]
    active: Sequence[Candidate] = ()
    # Every other GPU node that is cordoned or not Ready, whoever caused it.
    out: Sequence[Place] = ()
    # By class, the nodes that this run has finished. None where there are no canaries and no ramp-up.
    done: Mapping[str, int] | None = None
    held: Collection[str] = ()  # classes in a soak, or waiting for confirmation


@dataclass
class Decision:
    """To be carried out in this order."""

    uncordon: list[str] = field(default_factory=list)
    start: list[str] = field(default_factory=list)
    cordon: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.uncordon or self.start or self.cordon)


def schedule(limits: Limits, situation: Situation) -> Decision:
    """Decides which nodes to uncordon, start and cordon. Call it again afterwards, for the next priority's turn."""
    pending = situation.pending
    fresh = [node for node in pending if not node.resumed]
    turn = min((node.priority for node in [n for n in fresh if not n.obstructed] or fresh), default=0)
    due = [node for node in pending if node.resumed or node.priority <= turn]
    slots = _Slots(limits, situation)
    for node in fresh:
        if node.cordoned and node.priority > turn:
            slots.uncordon(node)
    slots.shed_excess()
    under_way = {job for node in situation.active for job in node.jobs}
    for node in sorted((node for node in due if not node.busy), key=lambda node: _start_order(node, under_way)):
        slots.start_if_possible(node)
    _cordon_busy(slots, [node for node in due if node.busy and not node.cordoned])
    return slots.decision


def _start_order(node: Candidate, under_way: Collection[str]) -> tuple[object, ...]:
    """The sort key for starting nodes.

    Cordoned nodes come early, since they are idle already. The nodes of an evictable job go together, so that it
    restarts only once.
    """
    is_apart = not any(job in under_way for job in node.jobs)
    urgency = not node.resumed, not node.cordoned, node.obstructed, is_apart
    return *urgency, node.gpus, node.jobs, node.pods, node.position, node.host


def _wait_order(node: Candidate) -> tuple[object, ...]:
    """The sort key for cordoning busy nodes. Most jobs are short, so the youngest is expected to end first."""
    return not node.resumed, node.obstructed, node.job_age, node.jobs, node.gpus, node.position, node.host


def _cordon_busy(slots: _Slots, busy: list[Candidate]) -> None:
    """Spare slots go to the rest of a job that has a cordoned node, then to whole jobs, then to any busy node."""
    if not slots.has_spare:
        return
    busy.sort(key=_wait_order)
    by_job: dict[str, list[Candidate]] = defaultdict(list)
    for node in busy:
        for job in node.jobs:
            by_job[job].append(node)
    begun = {job for node in slots.waiting.values() for job in node.jobs}
    for node in busy:
        if node.resumed or not begun.isdisjoint(node.jobs):
            slots.cordon_if_possible([node])
    for node in busy:
        slots.cordon_if_possible(dict.fromkeys([node, *(peer for job in node.jobs for peer in by_job[job])]))
    for node in busy:
        slots.cordon_if_possible([node])


class _Limit(NamedTuple):
    scope: str
    name: str | None = ""


_TOTAL, _FORKS = _Limit("total"), _Limit("forks")


@cache
def _limits_of_place(place: Place) -> tuple[_Limit, ...]:
    return _Limit("zone", place.zone), _Limit("pool", place.pool), _TOTAL


@cache
def _limits_of_class(node_class: str) -> tuple[_Limit, ...]:
    """The ramp-up and fork limits. A waiting node counts against them, since it starts as soon as its jobs end."""
    return _Limit("ramp", node_class), _FORKS


def _limits_of(node: Candidate) -> tuple[_Limit, ...]:
    return _limits_of_place(node.place) + _limits_of_class(node.node_class)


class _Slots:
    """Counts, per limit, the nodes that hold a slot firmly, and the waiting nodes that could give theirs up."""

    def __init__(self, limits: Limits, situation: Situation) -> None:
        self.decision = Decision()
        self.waiting = {node.host: node for node in situation.pending if node.cordoned and not node.resumed}
        self._limits, self._situation = limits, situation
        self._unplaced = sum(place.pool is None for place in situation.out)
        self._sizes: dict[_Limit, float] = {}
        stuck = [*situation.out, *(node.place for node in situation.pending if node.cordoned and node.resumed)]
        self._firm = Counter(limit for place in stuck for limit in _limits_of_place(place))
        self._firm.update(limit for node in situation.active for limit in _limits_of(node))
        self._soft = Counter(limit for node in self.waiting.values() for limit in _limits_of(node))
        self._taken: set[str] = set()

    @property
    def has_spare(self) -> bool:
        return self._spare(_TOTAL) > 0 and self._spare(_FORKS) > 0

    def _size(self, limit: _Limit) -> float:
        if limit not in self._sizes:
            size = self._measure(limit)
            self._sizes[limit] = math.inf if size is None else size
        return self._sizes[limit]

    def _measure(self, limit: _Limit) -> int | None:
        limits, done = self._limits, self._situation.done
        if limit.scope == "ramp":
            # Each success adds a slot, which doubles them in every round.
            return (
                0 if limit.name in self._situation.held else None if done is None else done.get(limit.name or "", 0) + 1
            )
        if limit.scope == "pool":
            return limits.of_pool(limit.name, self._unplaced)
        return {"total": limits.total, "zone": limits.per_zone, "forks": limits.forks}[limit.scope]

    def _spare(self, limit: _Limit) -> float:
        return self._size(limit) - self._firm[limit] - self._soft[limit]

    def _take_back(self, node: Candidate) -> None:
        del self.waiting[node.host]
        self._soft.subtract(_limits_of(node))

    def uncordon(self, node: Candidate) -> None:
        self._take_back(node)
        self._taken.add(node.host)
        self.decision.uncordon.append(node.host)

    def _first_to_uncordon(self, limit: _Limit) -> Candidate:
        """Picks a waiting node under that limit, preferring one that is still busy and shares its job with no other."""
        shared = Counter(job for node in self.waiting.values() for job in node.jobs)
        within = (node for node in self.waiting.values() if limit in _limits_of(node))
        return max(within, key=lambda node: (node.busy, all(shared[job] == 1 for job in node.jobs), _wait_order(node)))

    def shed_excess(self) -> None:
        """Uncordons waiting nodes where a limit is exceeded because other nodes have become unavailable."""
        for node in list(self.waiting.values()):
            for limit in _limits_of_place(node.place):
                while self._spare(limit) < 0 and self._soft[limit]:
                    self.uncordon(self._first_to_uncordon(limit))

    def start_if_possible(self, node: Candidate) -> None:
        needed = _limits_of_class(node.node_class) if node.cordoned else _limits_of(node)
        # Finishing what is half done puts nothing new at risk.
        binding = [limit for limit in needed if not (node.resumed and limit.scope == "ramp")]
        if node.host in self._taken or any(self._firm[limit] >= self._size(limit) for limit in binding):
            return
        if node.host in self.waiting:
            self._take_back(node)
            self._firm.update(_limits_of(node))
        else:
            freed: set[_Limit] = set()
            # The narrowest limits first, since the node that gives way there also frees the wider ones.
            for limit in sorted(binding, key=self._size):
                if limit not in freed and self._spare(limit) <= 0:
                    yielding = self._first_to_uncordon(limit)
                    self.uncordon(yielding)
                    freed.update(_limits_of(yielding))
            self._firm.update(needed)
        self.decision.start.append(node.host)

    def cordon_if_possible(self, group: Iterable[Candidate]) -> None:
        """Cordons all of the nodes if they fit within the limits, or else none."""
        if not self.has_spare:
            return
        nodes = [node for node in group if node.host not in self._taken]
        needed = Counter(limit for node in nodes for limit in _limits_of(node))
        if all(count <= self._spare(limit) for limit, count in needed.items()):
            self._soft.update(needed)
            self._taken.update(node.host for node in nodes)
            self.decision.cordon += [node.host for node in nodes]
