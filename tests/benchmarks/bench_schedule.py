"""Drives the real scheduler through a model of a busy fleet, beside a plain window. Exits 1 on a missed target.

Each of 400 nodes runs one whole-node job at a time. Job lengths are log-normal with the median and mean of the Helios
trace (206 s and 6,652 s; github.com/InternLM/AcmeTrace, data/cluster_summary.csv), and at most three days. A node's own
upgrade takes about 12 minutes, and three times that for one in fifty: an assumption, not a measurement.
"""

import bisect
import heapq
import math
import random
import statistics
import sys

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.schedule.scheduler import (
    Candidate,
    Limits,
    Situation,
    schedule,
)

NODES, SLOTS, FLEETS = 400, 40, 9
HOUR, DAY = 3600, 86400
# Only our side pays for noticing: the time between two readings of the cluster, and a reading itself.
POLL, READING = 4, 2
# By workload, the mean time between two jobs on a node.
GAPS = {"Pods are evicted": None, "Jobs are awaited, 85% busy": 750, "Jobs are awaited, a full queue": 0}
MAX_IDLE, MAX_HALF_WHEN_BUSY, MAX_SLOWER = 1.1, 0.25, 1.1


class Node:
    def __init__(self, chance, gap):
        self.work = chance.lognormvariate(math.log(720), 0.3) * chance.choices((1, 3), (49, 1))[0]
        # Jobs start at the even places and end at the odd ones. The history begins long before the rollout.
        self._moments, clock = [], -10 * DAY
        while gap is not None and clock < 40 * DAY:
            start = clock + (chance.expovariate(1 / gap) if gap else 0)
            clock = start + min(chance.lognormvariate(math.log(206), math.sqrt(2 * math.log(6652 / 206))), 3 * DAY)
            self._moments += [start, clock]

    def job_at(self, clock):
        """Its start and end, or None."""
        place = bisect.bisect_right(self._moments, clock)
        return self._moments[place - 1 : place + 1] if place % 2 else None

    def empty_at(self, clock):
        """If it is cordoned now."""
        return (self.job_at(clock) or [clock])[-1]


def plain_window(nodes):
    """A free slot takes the next node, cordons it and waits for its job. Each success adds a slot."""
    ends, running, clock = [], [], 0
    for node in nodes:
        while len(running) >= min(SLOTS, len(ends) + 1):
            ends.append(clock := heapq.heappop(running))
        heapq.heappush(running, node.empty_at(clock) + node.work)
    return sum(node.work for node in nodes), sorted(ends + running)


def our_window(nodes):
    pending, held, running, ends, idle, clock = dict(enumerate(nodes)), {}, {}, [], 0, 0
    while pending:
        ends += [running.pop(number) for number, end in list(running.items()) if end <= clock]
        jobs = {number: held.get(number) or node.job_at(clock) for number, node in pending.items()}
        jobs = {number: job for number, job in jobs.items() if job and job[1] > clock}
        candidates = [
            Candidate(n, position=n, cordoned=n in held, busy=n in jobs, job_age=clock - jobs[n][0] if n in jobs else 0)
            for n in pending
        ]
        decision = schedule(Limits(SLOTS), Situation(candidates, list(map(Candidate, running)), done={"": len(ends)}))
        for number in decision.uncordon:
            idle += max(0, clock - held.pop(number)[1])
        for number in decision.start:
            running[number] = clock + READING + pending.pop(number).work
            idle += running[number] - held.pop(number, (0, clock + READING))[1]
        held |= {number: jobs[number] for number in decision.cordon}
        assert len(held) + len(running) <= SLOTS
        # Nothing changes for the scheduler before a node is done or a job ends.
        job_ends = (job[1] for job in jobs.values() if held)
        clock = max(clock + 1, min([*running.values(), *((end // POLL + 1) * POLL for end in job_ends)], default=0))
    return idle, sorted([*ends, *running.values()])


def measure(policy, nodes):
    """Idle time over the limit, and the hours until half and all are done."""
    idle, ends = policy(nodes)
    return idle / sum(node.work for node in nodes), ends[NODES // 2] / HOUR, ends[-1] / HOUR


def main():
    met = []
    for name, gap in GAPS.items():
        fleets = [[Node(chance, gap) for _ in range(NODES)] for chance in map(random.Random, range(FLEETS))]
        plain, ours = ([measure(policy, nodes) for nodes in fleets] for policy in (plain_window, our_window))
        print(name)
        for label, rows in (("plain window", plain), ("ours", ours)):
            idle, half, whole = map(statistics.median, zip(*rows, strict=True))
            print(f"  {label:13} idle {idle:.3f} times the limit, half done {half:5.1f} h, all done {whole:5.1f} h")
        halves, wholes = ([a[column] / b[column] for a, b in zip(ours, plain, strict=True)] for column in (1, 2))
        idle = max(row[0] for row in ours)
        print(
            f"  worst fleet: idle {idle:.3f}; against the plain window, half {max(halves):.2f}, all {max(wholes):.2f}"
        )
        met += [idle <= MAX_IDLE, max(wholes) <= MAX_SLOWER, not gap or max(halves) <= MAX_HALF_WHEN_BUSY]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
