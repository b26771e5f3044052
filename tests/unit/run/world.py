"""A roll in one process: the real plan, dispatcher and state, around a cluster and a clock that the test moves.

The cluster answers as cluster_activity and node_maintenance do in tests/integration/cluster/test_waiting.py.
"""

import copy
import json

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run import decide
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.outcomes import edit_outcome, set_phase
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.reports import current_report
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.roll.dispatcher import Dispatcher
from tests.fleets import cordon, entry, k8s_node, node_facts, snapshot

from .support import Ansible, begin

REQUEST = {"by": "ops", "since": "2026-12-25T10:00:00Z"}


class World:
    """Hosts whose name begins with `t` are of a second class."""

    def __init__(self, directory, hosts, k8s_nodes=(), node_variables=None, forks=50, journals=None, **variables):
        variables = {"rollout_max_unavailable": 2, "rollout_canary": False, **variables}
        self.action = Ansible({host: {} for host in hosts.split()}, **variables)
        self.action.task_vars["ansible_forks"] = forks
        self.run, self.now = begin(directory, self.action, "upgrade"), 0
        self.run.elapsed = lambda: self.now
        idle = {"runs_pods": False}
        facts = {host: node_facts(host, gpu="T4" if host[0] == "t" else "A100", kubelet=idle) for host in hosts.split()}
        for host, journal in (journals or {}).items():
            facts[host]["journal"] = journal
        given = {host: (node_variables or {}).get(host, {}) for host in facts}
        for host in facts:
            self.run.store.variables[host].write(given[host])
        nodes = {host: entry(facts[host], variables=given[host]) for host in facts}
        document = snapshot(nodes, k8s_nodes=k8s_nodes, in_cluster=self.run.settings.cluster)
        self.run.store.snapshot.write(document)
        decide.decide(self.run, self.action)
        self.nodes = document["cluster"]["nodes"] if document["cluster"] else {}
        self.jobs, self.control, self.held = {}, {"holder": "us", "paused": None, "aborted": None}, True
        self.problem, self.progress, self.failures = None, None, {}
        self.dispatcher = Dispatcher(self.run, self.run.store.roll.read(), self if self.run.settings.cluster else None)

    def read(self, watched, progress):
        if self.problem:
            raise self.problem
        self.publish(progress)
        loads = {host: {"pods": 1, "gpus": 1, "long_pods": [pod]} for host, pod in self.jobs.items()}
        return copy.deepcopy({"nodes": self.nodes, "loads": loads, "control": self.control, "held": self.held})

    def publish(self, progress):
        self.progress = json.loads(progress) if progress else None

    def cordon(self, host):
        self.nodes[host] |= {"unschedulable": True, "cordon": cordon() | {"waiting": True}}

    def uncordon(self, host):
        self.nodes[host] |= {"unschedulable": False, "cordon": None, "stale_mark": False}

    def fail(self, host, reason, allocatable):
        self.nodes[host] |= {"unschedulable": True, "cordon": cordon(reason)}
        self.failures[host] = allocatable

    def run_job(self, *hosts, selectors=()):
        for host in hosts:
            self.jobs[host] = {"pod": f"ml/on-{host}", "workload": host, "job": True, "selectors": selectors, "age": 90}

    def turn(self, after=0):
        """Returns the hosts that have started. Each is cordoned at once, as by its drain."""
        self.now += after
        self.dispatcher.turn()
        for _ in range(20):
            if self.dispatcher.ledger.needs_reading:
                self.dispatcher.turn()
        assert not self.dispatcher.ledger.needs_reading
        with self.run.edit() as state:
            started, state["slots"]["admitted"] = state["slots"]["admitted"], []
        for host in self.nodes.keys() & started:
            self.nodes[host] |= {"unschedulable": True, "cordon": cordon()}
        return started

    def end(self, *hosts, status="done"):
        for host in hosts:
            with self.run.edit() as state, edit_outcome(self.run, host) as outcome:
                outcome |= {"status": status, "touched": status != "not_started"}
                set_phase(self.run, outcome, "waiting" if status == "not_started" else None)
                state["slots"]["active"].remove(host)
            if self.nodes and status == "failed":
                self.fail(host, "It broke.", {})
            elif self.nodes:
                (self.cordon if status == "not_started" else self.uncordon)(host)

    def answer(self, text):
        with self.run.edit() as state:
            question, state["slots"]["question"], state["slots"]["answer"] = state["slots"]["question"], None, text
        return question

    @property
    def cordoned(self):
        return sorted(name for name, node in self.nodes.items() if node["unschedulable"])

    @property
    def error(self):
        return self.run.state["error"]

    @property
    def report(self):
        return current_report(self.run)["nodes"]

    @property
    def statuses(self):
        return {host: node["status"] for host, node in self.report.items()}

    @property
    def said(self):
        return "\n".join(self.run.state["slots"]["lines"])


def ours(host, failure=None):
    """The Node of a host that an earlier run left cordoned."""
    return k8s_node(host, unschedulable=True, cordon=cordon(failure))
