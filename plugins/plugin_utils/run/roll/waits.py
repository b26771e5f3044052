"""The nodes that are cordoned to wait for their jobs: setting, tracking and removing those cordons."""

from __future__ import annotations

from collections.abc import Iterable

from ....module_utils.errors import RolloutError
from ....module_utils.phrases import some
from ...report.words import duration
from ..context import Run
from ..model import Roll
from .cluster import Cluster
from .ledger import Ledger


class Waits:
    def __init__(self, run: Run, roll: Roll, cluster: Cluster | None, ledger: Ledger) -> None:
        self._run, self._roll, self._cluster, self._ledger = run, roll, cluster, ledger
        self._settings = run.settings

    def follow(self) -> None:
        """Brings the ledger in line with the cordons that the cluster shows."""
        ledger, survey = self._ledger, self._ledger.survey
        cordoned = {host for host, k8s_node in survey.k8s_nodes.items() if k8s_node["cordon"]}
        if uncordoned := ledger.waiting.keys() - cordoned:
            note = "Someone uncordoned the node, or took over its cordon, while it waited for jobs."
            self._withdraw(dict.fromkeys(sorted(uncordoned), note))
        for host in survey.skipped:
            self.uncordon(survey.waiting & {host}, "it has the skip label.")
            # Skipping a node that an earlier run left unfinished is no success.
            is_resumed = self._roll["nodes"][host]["resumed"]
            ledger.set_aside(
                {host: f"The Node has the label {self._settings.skip_label}."}, "deferred" if is_resumed else "skipped"
            )
        self.uncordon(survey.waiting & survey.undrainable.keys(), "it cannot be drained at present.")
        for host, pods in survey.awaited.items():
            if survey.candidates[host].cordoned and host in ledger.pending and host not in ledger.waiting:
                ledger.begin_wait(host, pods)
        self._withdraw(
            dict.fromkeys(
                filter(ledger.has_started_too_often, ledger.pending),
                "Each attempt to drain the node found new pods to wait for.",
            )
        )
        for host, left in self.selector_time_left().items():
            if left <= 0:
                self._withdraw({host: f"{self._still_running(host)} Raise the timeout in rollout_wait_for."})

    def cordon(self, host: str) -> None:
        try:
            refusal = self._cluster.cordon(host) if self._cluster else None
        except RolloutError as error:
            refusal = str(error)
        if refusal:
            self._ledger.set_aside({host: refusal})
        else:
            self._ledger.survey.waiting.add(host)
            self._ledger.begin_wait(host, self._ledger.survey.awaited[host])

    def uncordon(self, hosts: Iterable[str], why: str) -> None:
        for host in sorted(hosts):
            if self._cluster:
                self._cluster.uncordon(host)
            self._ledger.survey.waiting.discard(host)
            self._ledger.end_wait(host, why)
            self._ledger.needs_reading = True

    def _withdraw(self, notes: dict[str, str]) -> None:
        """Defers nodes that may be waiting. Also removes the annotation where someone has uncordoned one."""
        k8s_nodes = self._ledger.survey.k8s_nodes
        annotated = {host for host in notes if host in k8s_nodes and k8s_nodes[host]["stale_mark"]}
        self.uncordon(notes.keys() & (self._ledger.survey.waiting | annotated), "it is deferred.")
        for host in notes.keys() & self._ledger.waiting.keys() - k8s_nodes.keys():
            self._ledger.end_wait(host, "its Node has been deleted from the cluster.")
        self._ledger.set_aside(notes)
        # One that stays cordoned has to be counted as out before anything else starts.
        self._ledger.needs_reading |= bool(notes)

    def selector_time_left(self) -> dict[str, float]:
        """The seconds that are left of rollout_wait_for's timeout, for the nodes that wait for its pods."""
        nodes, awaited = self._roll["nodes"], self._ledger.survey.awaited
        return {
            host: since + nodes[host]["wait_timeout"] - self._run.elapsed()
            for host, since in self._ledger.waiting.items()
            if any(nodes[host]["selector"] in pod["selectors"] for pod in awaited.get(host, ()))
        }

    def _still_running(self, host: str) -> str:
        pods = self._ledger.survey.awaited[host]
        return (
            f"The node was still waiting for {some([pod['pod'] for pod in pods], 3)}, running for "
            f"{duration(pods[0]['age'])}."
        )

    def give_up(self, when: str) -> None:
        ledger, survey = self._ledger, self._ledger.survey
        busy = [host for host in survey.awaited if host in ledger.pending]
        kept = [host for host in busy if host in survey.waiting and self._settings.keep_cordons]
        with self._run.edit() as state:
            state["kept"] = kept
        self.uncordon(survey.waiting - set(kept), f"{when}.")
        # Besides those that are kept, these are the nodes that an earlier run left unfinished.
        firm = {host for host in busy if host in ledger.waiting}
        notes = {host: f"{self._still_running(host)} Then {when}." for host in busy}
        ledger.set_aside({host: note + " It stays cordoned." * (host in firm) for host, note in notes.items()})
