"""One turn of the roll: read the cluster, ask the scheduler, and carry its decision out."""

from __future__ import annotations

import contextlib
import json

from ....module_utils.cluster.activity import Activity
from ....module_utils.errors import RolloutError
from ....module_utils.phrases import some
from ...plan.availability import limits_for, no_room_reason
from ...report.words import duration
from ...schedule.scheduler import Candidate, Decision, Situation, schedule
from ..context import Run
from ..gates import Closed, closed_gates
from ..hooks import require_approved_hooks
from ..limits import pause_notice, require_lease_and_no_abort, require_time, too_many_failures, window_notice
from ..model import Roll
from ..outcomes import edit_outcome, set_phase
from .canaries import Canaries
from .cluster import Cluster
from .ledger import Ledger
from .survey import take_survey
from .waits import Waits

# No node is cordoned or started on a reading that is older.
_FRESH_SECONDS = 3
# Besides the waiting nodes, the pods of this many that are next in line are read every time.
_NEXT_IN_LINE = 10
# A node may have waited hours for its job, which one failed query should not undo.
_GATE_GRACE_SECONDS = 300


class Dispatcher:
    def __init__(self, run: Run, roll: Roll, cluster: Cluster | None) -> None:
        self._run, self._roll, self._cluster, self._settings = run, roll, cluster, run.settings
        self._limits = limits_for(run.settings, roll["size"], roll["pools"], roll["forks"])
        self.ledger = Ledger(run, roll, self._limits)
        self._waits = Waits(run, roll, cluster, self.ledger)
        self._canaries = Canaries(run.settings)
        self._fresh_successes: list[str] = []
        self._read_at = run.elapsed()
        self._holds_lease = True
        self._closed: list[Closed] = []
        self._last_open = run.elapsed()

    @property
    def is_finished(self) -> bool:
        return not self.ledger.active and (not self.ledger.pending or bool(self._run.state["error"]))

    def turn(self) -> None:
        self.ledger.needs_reading = False
        self._fresh_successes += self.ledger.collect()
        if not (self.ledger.pending or self.ledger.active):
            return
        try:
            self._look_and_decide()
        except RolloutError as error:
            self._stop(str(error))
        if self._run.state["error"] and self._holds_lease:
            self._waits.uncordon(self.ledger.survey.waiting - set(self._run.state["kept"]), "the run is ending.")

    def publish_last_progress(self) -> None:
        """Leaves the final progress on the Lease for `status`, or removes it if nothing is left to do."""
        progress = self.ledger.progress()
        is_complete = all(status in ("done", "skipped") for status in self.ledger.ended.values())
        if self._cluster:
            self._cluster.publish("" if is_complete and not self.ledger.pending else json.dumps(progress))

    def _look_and_decide(self) -> None:
        ledger = self.ledger
        # First, since a slow answer would outdate the reading of the cluster.
        self._ask_gates()
        try:
            activity = self._read()
        except RolloutError as error:
            self._wait_for_cluster(error)
            return
        ledger.count_idle_gpus()
        ledger.survey = take_survey(self._roll, self._settings, activity, ledger.pending, ledger.active, ledger.down)
        if self._run.state["error"] or not ledger.pending:
            return
        if activity:
            require_lease_and_no_abort(activity["control"], activity["held"])
        self._waits.follow()
        self._follow_canaries()
        if not ledger.pending:
            return
        allowed = self._allowed_by_failures()
        if self._run.is_late():
            self._waits.give_up("rollout_deadline passed")
        require_time(self._run)
        if request := activity and activity["control"]["paused"]:
            self._hold(pause_notice(request))
            self._waits.uncordon(ledger.survey.waiting, "the rollout is paused.")
        elif self._finishes_begun_nodes(allowed):
            ledger.needs_reading = True
        elif not (self._is_held_by_window(allowed) or self._is_held_by_gates() or ledger.needs_reading):
            self._advance(allowed)

    def _finishes_begun_nodes(self, allowed: list[Candidate]) -> bool:
        """Starts nodes whose change was interrupted, despite windows and gates. Returns whether it started any.

        Such a node may be the very cause of the alert that closes a gate.
        """
        begun = {node.host for node in allowed if self._roll["nodes"][node.host]["is_begun"]}
        if not begun or not (self._settings.windows or self._closed) or self.ledger.needs_reading:
            return False
        decision = schedule(self._limits, self._situation(allowed))
        if start := [host for host in decision.start if host in begun]:
            self._carry_out(Decision(uncordon=decision.uncordon, start=start))
        return bool(start)

    def _ask_gates(self) -> None:
        if self.ledger.pending and not self._run.state["error"]:
            self._closed = closed_gates(self._settings.gates)
        if not self._closed:
            self._last_open = self._run.elapsed()

    def _is_held_by_window(self, allowed: list[Candidate]) -> bool:
        """Whether no node may start in the rest of the window.

        The slowest node decides, so that the order of the nodes does not depend on the time of day.
        """
        ledger = self.ledger
        if not self._settings.windows or not allowed:
            return False
        notice = window_notice(self._run, max(ledger.expected_seconds(node.host) for node in allowed))
        ledger.is_between_windows = notice is not None
        if notice:
            self._hold(notice)
            self._waits.uncordon(ledger.survey.waiting, "it could not finish inside the window.")
        return ledger.is_between_windows

    def _is_held_by_gates(self) -> bool:
        if self._closed:
            self._hold(f"{self._closed[0].message} No node starts until the gate opens.")
            if self._run.elapsed() - self._last_open >= _GATE_GRACE_SECONDS:
                self._waits.uncordon(self.ledger.survey.waiting, "a gate is closed.")
        return bool(self._closed)

    def _read(self) -> Activity | None:
        ledger, activity = self.ledger, None
        if self._cluster:
            known = ledger.survey.candidates
            in_line = sorted(
                ledger.pending - ledger.waiting.keys(),
                key=lambda host: (known[host].priority, known[host].busy, known[host].gpus) if host in known else (),
            )
            watched = [*ledger.waiting, *in_line[:_NEXT_IN_LINE]]
            activity = self._cluster.read(watched, json.dumps(ledger.progress()))
            self._holds_lease = activity["held"]
        self._read_at = self._run.elapsed()
        return activity

    def _wait_for_cluster(self, error: RolloutError) -> None:
        """Starts nothing while the cluster cannot be read, and raises after rollout_budget_timeout."""
        if self.ledger.pending and not self._run.state["error"]:
            require_time(self._run)
            if self._run.elapsed() - self._read_at >= self._settings.budget_timeout:
                raise error
            self._hold(f"Waiting for the cluster: {error.cause}")

    def _hold(self, why: str) -> None:
        """Says why nothing starts, and restarts rollout_job_timeout and rollout_budget_timeout."""
        self.ledger.last_move = self._run.elapsed()
        self._explain(why)

    def _explain(self, why: str) -> None:
        if why != self.ledger.hold:
            self.ledger.hold = why
            self.ledger.revision += 1
            self.ledger.say(*filter(None, [why]))

    def _stop(self, reason: str) -> None:
        if not self._run.state["error"]:
            self._run.stop(reason)
            self.ledger.hold = ""
            if self.ledger.active:
                self._explain(f"Stopping once the nodes in progress have finished. {self._run.state['error']}")

    def _allowed_by_failures(self) -> list[Candidate]:
        """The nodes that rollout_max_failures lets start. A node that failed in an earlier run may still be resumed."""
        ledger, nodes = self.ledger, self._roll["nodes"]
        candidates = [node for host, node in ledger.survey.candidates.items() if host in ledger.pending]
        done = {host for host, status in ledger.ended.items() if status == "done"}
        if not (error := too_many_failures(self._run, self._roll, done)):
            return candidates
        resumed = [node for node in candidates if node.resumed]
        is_resuming = resumed or any(nodes[host]["resumed"] for host in ledger.active)
        if not is_resuming or too_many_failures(self._run, self._roll, self._roll["failed_earlier"]):
            raise error
        self._waits.uncordon(ledger.survey.waiting - {node.host for node in resumed}, "failed nodes come first.")
        return resumed

    def _follow_canaries(self) -> None:
        ledger, canaries, nodes = self.ledger, self._canaries, self._roll["nodes"]
        while self._fresh_successes:
            host = self._fresh_successes.pop(0)
            canaries.add(host, nodes[host], ledger.survey.k8s_nodes.get(host))
        canaries.keep_only({nodes[host]["node_class"] for host in ledger.pending})
        self._watch_soak()
        classes = {node.node_class for node in ledger.active.values()}
        if begun := canaries.advance(self._run.elapsed(), classes, gates_are_open=not self._closed):
            ledger.say(f"Watching {some(begun)} for {self._settings.soak} s.")
        self._take_answer()
        held = {host for host in ledger.survey.waiting if nodes[host]["node_class"] in canaries.held}
        self._waits.uncordon(held - ledger.survey.awaited.keys(), "its node class is waiting for its canaries.")

    def _watch_soak(self) -> None:
        """Stops the run if a canary degrades or a gate fires during a soak.

        A gate gets a canary cordoned only if its series name that Node.
        """
        ledger, canaries = self.ledger, self._canaries
        firing = [closed for closed in self._closed if closed.state == "firing"] if canaries.soaking else []
        problems = canaries.problems(ledger.survey.k8s_nodes) if self._cluster else {}
        for host in canaries.soaking if self._cluster else ():
            if any(self._roll["nodes"][host]["name"] in closed.labels for closed in firing):
                problems.setdefault(host, ("was named by a gate", canaries.watched[host]))
        for host, (problem, _baseline) in problems.items():
            ledger.set_aside({host: f"During the soak it {problem}."}, "failed")
        for host, (problem, baseline) in problems.items():
            if self._cluster:
                self._cluster.fail(host, f"The canary {problem} during the soak.", baseline.allocatable)
            with edit_outcome(self._run, host) as outcome:
                set_phase(self._run, outcome, "failed")
        causes = [f"The canary {host} {what} during the soak, and is cordoned." for host, (what, _) in problems.items()]
        causes += [f"The soak of {some(canaries.soaking)} has failed. {closed.message}" for closed in firing[:1]]
        if causes:
            raise RolloutError(
                " ".join(causes), "Fix the cause and run the same command again, or run gpufleet.rollout.rollback."
            )

    def _take_answer(self) -> None:
        if (answer := self._run.state["slots"]["answer"]) is None:
            return
        with self._run.edit() as state:
            state["slots"]["answer"] = None
        if answer.strip().lower() not in ("y", "yes"):
            raise RolloutError(
                "Continuing after the canaries was not confirmed.",
                "To continue, run again on a terminal and answer yes, or run without rollout_confirm.",
            )
        self._canaries.confirm()

    def _situation(self, allowed: list[Candidate]) -> Situation:
        ledger = self.ledger
        done = ledger.done if self._settings.canary else None
        # A canary keeps its slot through its soak, since it is cordoned if it fails.
        out = [*ledger.survey.out.values(), *(ledger.places[host] for host in self._canaries.watched)]
        return Situation(allowed, list(ledger.active.values()), out, done, self._canaries.held)

    def _advance(self, allowed: list[Candidate]) -> None:
        if decision := schedule(self._limits, self._situation(allowed)):
            self._explain("")
            self._carry_out(decision)
        elif self._canaries.held:
            self._ask_if_due()
        elif self.ledger.active:
            self._explain("")
        else:
            self._handle_stall(allowed)

    def _ask_if_due(self) -> None:
        classes = {node.node_class for node in self.ledger.active.values()}
        if canaries := self._canaries.to_confirm(classes):
            with self._run.edit() as state:
                state["slots"]["question"] = f"The canaries are done: {some(canaries)}. Go on with the rest? (yes/no)"
        awaited = ["soak"] * bool(self._settings.soak) + ["confirmation"] * self._settings.confirm
        self._hold(f"Waiting for the canaries' {' and '.join(awaited)}.")

    def _carry_out(self, decision: Decision) -> None:
        ledger = self.ledger
        self._waits.uncordon(decision.uncordon, "its slot is needed for another node.")
        if decision.start and self._is_fresh():
            require_approved_hooks(self._run)
            with self._run.edit():
                # A node may have failed since the turn began.
                if error := too_many_failures(self._run, self._roll, self._roll["failed_earlier"]):
                    raise error
                ledger.start([ledger.survey.candidates[host] for host in decision.start])
            ledger.survey.waiting -= set(decision.start)
        for host in decision.cordon:
            if self._is_fresh():
                self._waits.cordon(host)
        self.ledger.needs_reading |= (
            bool(decision.cordon) or self._has_next_priority(decision) or bool(self._canaries.held)
        )
        if decision.start and self._cluster and not ledger.needs_reading:
            # If the run is killed before its next reading, `status` must not list these nodes as not started.
            with contextlib.suppress(RolloutError):
                self._cluster.publish(json.dumps(ledger.progress()))

    def _has_next_priority(self, decision: Decision) -> bool:
        """Whether those starts were the last of their priority, so that the next has its turn."""
        nodes = self._roll["nodes"]
        started = min((nodes[host]["priority"] for host in decision.start), default=None)
        return started is not None and all(nodes[host]["priority"] > started for host in self.ledger.pending)

    def _is_fresh(self) -> bool:
        is_fresh = self._run.elapsed() - self._read_at <= _FRESH_SECONDS
        self.ledger.needs_reading |= not is_fresh
        return is_fresh

    def _handle_stall(self, allowed: list[Candidate]) -> None:
        """Waits, defers nodes or stops the run, when no node is in progress and none can start."""
        ledger, survey = self.ledger, self.ledger.survey
        stalled = self._run.elapsed() - ledger.last_move
        if not allowed:
            ledger.set_aside({host: why for host, why in survey.undrainable.items() if host in ledger.pending})
        elif not ledger.waiting:
            self._handle_no_room(allowed, stalled)
        elif stalled >= self._settings.job_timeout and not self._waits.selector_time_left():
            self._waits.give_up("rollout_job_timeout ran out")
            raise RolloutError(
                f"The rollout is waiting only for jobs, and no node has started for {duration(stalled)}.",
                "Run again later, raise rollout_job_timeout, or allow their eviction with rollout_evict_jobs: true.",
            )
        else:
            self._explain("")

    def _handle_no_room(self, allowed: list[Candidate], stalled: float) -> None:
        ledger, out = self.ledger, self.ledger.survey.out
        # Our own failed nodes will not come back by themselves.
        is_permanent = not self._cluster or out.keys() <= ledger.survey.ours
        if not is_permanent and stalled < self._settings.budget_timeout:
            self._explain(f"Waiting for a free slot under the max_unavailable limits: {some(out)} out of service.")
        elif len(out) >= self._limits.total:
            raise RolloutError(
                f"No node can start: {some(out)} out of service, which uses up rollout_max_unavailable.",
                "Return those nodes to service or raise rollout_max_unavailable, then run the same command again.",
            )
        else:
            turn = min(node.priority for node in allowed)
            due = (node for node in allowed if node.priority == turn)
            ledger.set_aside(
                {node.host: no_room_reason(self._limits, self._settings, node.place.pool, len(out)) for node in due}
            )
            self.ledger.needs_reading = True
