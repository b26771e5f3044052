"""The waves of a plan: the order in which the scheduler would start the nodes if each took the same time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from .scheduler import Candidate, Limits, Place, Situation, schedule


def forecast_waves(nodes: Iterable[Candidate], limits: Limits, out: Sequence[Place], canaries: bool) -> list[list[str]]:
    """Groups the nodes into waves, with unfinished nodes first and those with jobs last.

    `out` has the other unavailable nodes. A node for which the limits leave no slot is in no wave.
    """
    queue = sorted(nodes, key=lambda node: (node.busy, node.gpus, node.jobs, node.pods, node.host))
    resumed = [node for node in queue if node.resumed]
    waves = [[node.host for node in resumed]] if resumed else []
    done = Counter(node.node_class for node in resumed)
    lanes = _Lanes(
        Candidate(node.host, node.node_class, node.place, node.priority, position, obstructed=node.obstructed)
        for position, node in enumerate(queue)
        if not node.resumed
    )
    unplaced = sum(place.pool is None for place in out)
    while lanes.queues:
        wave: list[Candidate] = []
        while len(wave) + len(out) < limits.total:
            heads = lanes.heads(limits, unplaced)
            starting = schedule(limits, Situation(list(heads.values()), wave, out, done if canaries else None)).start
            if not starting:
                break
            wave += [lanes.take(heads[host]) for host in starting]
        if wave:
            waves.append([node.host for node in wave])
            done.update(node.node_class for node in wave)
        else:
            lanes.drop_first_priority()
    return waves


class _Lanes:
    """Nodes that the scheduler tells apart only by position, in that order.

    Only the head of each lane can be next, which keeps the cost of a wave independent of the fleet's size.
    """

    def __init__(self, nodes: Iterable[Candidate]) -> None:
        self.queues: dict[Candidate, list[Candidate]] = defaultdict(list)
        for node in nodes:
            self.queues[_lane(node)].append(node)

    def heads(self, limits: Limits, unplaced: int) -> dict[str, Candidate]:
        def width(lane: Candidate) -> int:
            return min(filter(None, (limits.total, limits.per_zone, limits.of_pool(lane.place.pool, unplaced))))

        return {node.host: node for lane, nodes in self.queues.items() for node in nodes[: width(lane)]}

    def take(self, node: Candidate) -> Candidate:
        lane = _lane(node)
        self.queues[lane].remove(node)
        if not self.queues[lane]:
            del self.queues[lane]
        return node

    def drop_first_priority(self) -> None:
        """Drops the nodes of the lowest priority, as a run defers them when they find no free slot."""
        first = min(lane.priority for lane in self.queues)
        self.queues = {lane: nodes for lane, nodes in self.queues.items() if lane.priority != first}


def _lane(node: Candidate) -> Candidate:
    return node._replace(host="", position=0)
