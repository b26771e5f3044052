"""The dispatcher's record of where each node stands. It writes the outcomes and the terminal's lines with it."""

from __future__ import annotations

import bisect
import math
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime
from statistics import median

from ....module_utils.cluster.activity import LongPod
from ....module_utils.cluster.clock import timestamp
from ....module_utils.cluster.facts import ClusterNode
from ....module_utils.phrases import some
from ...model.report import NodeStatus
from ...report.progress import MovingNode, Progress, counts_line
from ...report.words import STATUSES, duration, printable, shortened
from ...schedule.estimate import seconds_left
from ...schedule.scheduler import Candidate, Limits, Place
from ..context import Run, now
from ..model import Outcome, Roll
from ..outcomes import current_phase, edit_outcome, outcome_of, set_phase
from .survey import Survey

# A node goes back to waiting if a job has landed on it since the last reading. It is cordoned then, so repeats are
# rare.
_MAX_STARTS = 5
# The Lease's annotations may hold 256 KiB in all.
_PUBLISHED_NODES, _PUBLISHED_PODS, _PUBLISHED_NAMES = 200, 2, 12


class Ledger:
    def __init__(self, run: Run, roll: Roll, limits: Limits) -> None:
        self._run, self._roll, self._limits = run, roll, limits
        statuses = {host: outcome_of(run, host)["status"] for host in roll["nodes"]}
        self.pending = {host for host, status in statuses.items() if status == "not_started"}
        self.active: dict[str, Candidate] = {}
        self.places: dict[str, Place] = {}  # of the nodes that have started
        self.waiting: dict[str, float] = {}  # since when, on the run's clock
        self.ended: dict[str, NodeStatus] = {host: statuses[host] for host in statuses.keys() - self.pending}
        self.done: Counter[str] = Counter()  # by class
        self.down = list(roll["down"])  # without a cluster: unread, or changed and not brought back
        self.last_move = run.elapsed()
        self.hold = ""  # why nothing starts, other than the limits or the jobs
        self.is_between_windows = False
        self.survey = Survey()
        self.needs_reading = False  # what was done since the survey has outdated it
        self.revision = 0  # grows with each change that the reports should show
        self._starts: Counter[str] = Counter()
        self._durations: list[float] = []
        self._durations_by_class: dict[str, list[float]] = defaultdict(list)
        self._idle: Counter[str] = Counter()
        self._counted_until = run.elapsed()

    def say(self, *lines: str) -> None:
        with self._run.edit() as state:
            state["slots"]["lines"] += [f"{time.strftime('%H:%M:%S')} {printable(line)}" for line in lines]

    def _announce(self, event: str) -> None:
        self.revision += 1
        self.say(f"{event} [{counts_line(self.progress(with_nodes=False))}]")

    def start(self, nodes: list[Candidate]) -> None:
        with self._run.edit() as state:
            for node in nodes:
                with edit_outcome(self._run, node.host) as outcome:
                    outcome["status"] = "in_progress"
                    self._end_wait(node.host, outcome)
                    set_phase(self._run, outcome, "hooks" if self._roll["nodes"][node.host]["has_hooks"] else "drain")
                self.pending.remove(node.host)
                self.active[node.host], self.places[node.host] = node, node.place
                self._starts[node.host] += 1
                state["slots"]["active"].append(node.host)
                state["slots"]["admitted"].append(node.host)
            self.last_move = self._run.elapsed()
            self._announce(f"{some([node.host for node in nodes], 8)} started.")

    def collect(self) -> list[str]:
        """Takes note of the nodes that have given up their slots, and returns those of them that are done."""
        self._run.refresh()
        left = [host for host in self.active if host not in self._run.state["slots"]["active"]]
        for host in left:
            node, outcome = self.active.pop(host), outcome_of(self._run, host)
            self.last_move = self._run.elapsed()
            if outcome["status"] == "not_started":
                # Only a drain that finds a job counts towards _MAX_STARTS, and not the end of a window.
                self._starts[host] -= current_phase(outcome) is None
                self.pending.add(host)
                continue
            self.ended[host] = outcome["status"]
            if outcome["status"] == "done":
                self.done[node.node_class] += 1
                self._durations.append(_working_seconds(outcome))
                bisect.insort(self._durations_by_class[node.node_class], self._durations[-1])
                self._announce(f"{host} done in {duration(self._durations[-1])}.")
                continue
            if outcome["status"] == "failed" and outcome["touched"] and not self._run.settings.cluster:
                self.down.append(host)
            self._announce(f"{host} {STATUSES[outcome['status']]}: {shortened(outcome['note'], 300)}")
        return [host for host in left if self.ended.get(host) == "done"]

    def expected_seconds(self, host: str) -> float:
        """The plan's estimate for the node, or the 90th percentile of its class once some have been measured."""
        node = self._roll["nodes"][host]
        measured = self._durations_by_class[node["node_class"]]
        if not measured:
            return node["seconds"]
        return max(measured[math.ceil(0.9 * len(measured)) - 1], node["seconds"] * node["seconds_are_given"])

    def has_started_too_often(self, host: str) -> bool:
        return self._starts[host] >= _MAX_STARTS

    def begin_wait(self, host: str, pods: list[LongPod]) -> None:
        self.waiting[host] = self._run.elapsed()
        with edit_outcome(self._run, host) as outcome:
            set_phase(self._run, outcome, "waiting")
            outcome["awaited"] = sorted({*outcome["awaited"], *(pod["pod"] for pod in pods)})
        self._announce(f"{host} is cordoned, and waits for {some([pod['pod'] for pod in pods], 2)}.")

    def end_wait(self, host: str, why: str) -> None:
        with edit_outcome(self._run, host) as outcome:
            self._end_wait(host, outcome)
            set_phase(self._run, outcome, None)
        self._announce(f"{host} is uncordoned, unchanged: {why}")

    def _end_wait(self, host: str, outcome: Outcome) -> None:
        self.waiting.pop(host, None)
        outcome["idle_waiting"] += self._idle.pop(host, 0)

    def set_aside(self, notes: dict[str, str], status: NodeStatus = "deferred") -> None:
        """Gives these hosts their final status, so that this run does not start them."""
        for host, note in notes.items():
            with edit_outcome(self._run, host) as outcome:
                outcome["status"], outcome["note"] = status, note
                self._end_wait(host, outcome)
            self.pending.discard(host)
            self.ended[host] = status
        if notes:
            reason = f": {shortened(note, 300)}" if len(set(notes.values())) == 1 else "."
            self._announce(f"{some(notes, 8)} {STATUSES[status]}{reason}")

    def count_idle_gpus(self) -> None:
        """Adds up the GPU-seconds that the waiting nodes have left unused since the last survey."""
        until = self._run.elapsed()
        for host in self.waiting.keys() & self.survey.candidates.keys():
            gpus, used = self._roll["nodes"][host]["gpus"], self.survey.candidates[host].gpus
            unused = max(0, 1 - used / (_offered(self.survey.k8s_nodes[host]) or gpus))
            self._idle[host] += round(gpus * unused * (until - max(self._counted_until, self.waiting[host])))
        self._counted_until = until

    def progress(self, with_nodes: bool = True) -> Progress:
        statuses = Counter(self.ended.values())
        queued = self.pending - self.waiting.keys()
        moving = [*self.active, *self.waiting][:_PUBLISHED_NODES] if with_nodes else []
        return Progress(
            schema=1,
            playbook=self._run.state["playbook"],
            updated=timestamp(now()),
            total=len(self._roll["nodes"]),
            done=statuses["done"],
            failed=statuses["failed"] + statuses["rolled_back"],
            set_aside=statuses["deferred"] + statuses["skipped"],
            active=len(self.active),
            waiting=len(self.waiting),
            queued=len(queued),
            busy=len(self.pending & self.survey.awaited.keys()),
            left=[host for host in self._roll["nodes"] if host in queued][:_PUBLISHED_NAMES] if with_nodes else [],
            estimate=self._estimate(),
            hold=self.hold,
            nodes=[node for host in moving if (node := self._moving(host))],
        )

    def _moving(self, host: str) -> MovingNode | None:
        phase = current_phase(outcome_of(self._run, host))
        pods = self.survey.awaited.get(host, []) if host in self.waiting else []
        return phase and MovingNode(
            host=host,
            node=self._roll["nodes"][host]["name"],
            phase=phase["name"],
            since=timestamp(datetime.fromtimestamp(self._run.start_time + phase["start"], UTC)),
            pods=[pod["pod"] for pod in pods[:_PUBLISHED_PODS]],
            job_age=round(pods[0]["age"]) if pods else 0,
        )

    def _estimate(self) -> int | None:
        if not self._durations or self._run.state["error"]:
            return None
        pending = [node for host, node in self.survey.candidates.items() if host in self.pending]
        done = self.done.total() if self._run.settings.canary else None
        each = median(self._durations)
        return seconds_left(self._limits, pending, len(self.active), len(self.survey.out), done, each)


def _working_seconds(outcome: Outcome) -> float:
    phases = outcome["phases"]
    return sum(item["end"] - item["start"] for item in phases if item["end"] is not None and item["name"] != "waiting")


def _offered(k8s_node: ClusterNode) -> int:
    """The GPUs that the Node advertises. Each shared replica or MIG instance counts as one."""
    return sum(k8s_node["allocatable"].values()) or k8s_node.get("devices", 0)
