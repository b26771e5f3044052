"""Takes the GPU Operator's pods through the node roll, where they provide the driver or the toolkit.

The Helm release changes first, through every chart version, while a hold keeps each node's pods as they are. A node
then gets the last chart's pods in its one drain, after its containerd.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from ...module_utils.cluster.operator.facts import hold_of, outdated_nodes_of, running_versions, runs
from ...module_utils.cluster.operator.gpu_nodes import opts_out, wants_plugin
from ...module_utils.cluster.operator.owners import NAMES
from ...module_utils.cluster.operator.settings import UPDATE_STRATEGY
from ...module_utils.findings import Finding, finding
from ...module_utils.version import find_version
from ..fleet import Fleet, Node, Stack
from ..gpu_operator.context import OPERATOR
from ..gpu_operator.holding import ON_DELETE, lacks_auto_upgrade
from ..gpu_operator.operator_steps import exact_version
from ..gpu_operator.request import HeldRoll
from ..model.plan import REPLACE, Goal
from ..model.steps import Step, step
from .operator_targets import COMPONENTS, operator_targets


def is_deployed_elsewhere(fleet: Fleet) -> bool:
    return fleet.operator_owner in NAMES


class OperatorRoll:
    def __init__(self, fleet: Fleet, goal: Goal, nodes: Sequence[Node], charts: Sequence[str]) -> None:
        """`charts` are the chart versions that this run is to pass through, or to hand to the Operator's owner."""
        self._fleet, self._goal, self._nodes = fleet, goal, nodes
        self._facts = facts = fleet.operator
        self._installed = installed = facts["version"] if facts else None
        self._settings, self._hold = facts["settings"] if facts else {}, hold_of(facts)
        self._chart = exact_version(fleet.matrix, charts[-1], installed) if charts and installed else installed
        self._outdated = outdated_nodes_of(facts)
        self.targets = operator_targets(fleet, goal, nodes, self._chart)
        self._is_new_version = bool(charts) and facts is not None
        self._due: set[str] = set()

    @cached_property
    def _users(self) -> dict[str, set[str]]:
        """By component, the cluster's nodes that get it from the Operator."""
        read = {node.name: node for node in self._fleet.nodes.values() if node.facts}
        return {
            component: {
                name
                for name, k8s_node in self._fleet.gpu_k8s_nodes.items()
                if (
                    component in read[name].from_operator
                    if name in read
                    else not opts_out(k8s_node["labels"], component)
                )
            }
            for component in COMPONENTS
            if runs(self._facts, component)
        }

    @cached_property
    def commit(self) -> dict[str, str] | None:
        """Under GitOps, the versions that have to be committed before any pod is replaced."""
        if not is_deployed_elsewhere(self._fleet) or not self._chart:
            return None
        would_uncordon = self._outdated and self._takes_over and lacks_auto_upgrade(self._facts)
        is_due = self._is_new_version or self.targets.pins or would_uncordon
        return {OPERATOR: self._chart, **self.targets.versions} if is_due else None

    @property
    def _takes_over(self) -> bool:
        """Whether this run replaces pods that are outdated already.

        It does only if the user has set a target for the Operator, or an earlier rollout has put it on hold.
        """
        return self.targets.is_asked or bool(self._hold)

    @cached_property
    def _to_be_outdated(self) -> set[str]:
        """The nodes whose pods this run's own steps outdate."""
        pins, k8s_nodes = self.targets.pins, self._fleet.gpu_k8s_nodes
        is_manual = self._is_new_version and self._settings.get(UPDATE_STRATEGY) == ON_DELETE
        if self.commit or not (is_manual or ((pins or self._is_new_version) and any(self._users.values()))):
            return set()
        if self._replaces_operands:
            return {name for name, k8s_node in k8s_nodes.items() if k8s_node["cordon"] or _has_pods(k8s_node["labels"])}
        return self._users.get("driver", set())

    @property
    def _replaces_operands(self) -> bool:
        """Whether the pods other than the driver's are replaced too. Under DRA no update strategy can hold them."""
        has_plugin = self._facts is not None and self._facts["mode"] == "device_plugin"
        return has_plugin and (self._is_new_version or "toolkit" in self.targets.pins)

    @property
    def changes_release(self) -> bool:
        return bool(self._to_be_outdated)

    def versions(self, node: Node) -> Stack:
        """What the node's pods provide once it is rolled, where that is known."""
        versions = running_versions(self._facts) if self.commit else self.targets.versions
        return {name: versions[name] for name in node.from_operator if versions.get(name)}

    def steps(self, node: Node, drains_anyway: bool) -> list[Step]:
        if not self.is_due(node, drains_anyway):
            return []
        self._due.add(node.name)
        versions, steps = self.versions(node), []
        for component, version in versions.items():
            if (present := node.stack.get(component)) != version and not (present or "").startswith(f"{version}."):
                reason = f"Through the GPU Operator. {self.targets.reasons.get(component, '')}".strip()
                steps.append(step(component, REPLACE, present, version, reason))
        chart = self._installed if self.commit else self._chart
        pods = step(
            OPERATOR, REPLACE, self._installed, chart, "Replaces the GPU Operator's pods, then runs a GPU test pod."
        )
        pods["args"] = {}
        for name in ("driver", "toolkit"):
            if name in versions:
                pods["args"][name] = versions[name]
        return [*steps, pods]

    def is_due(self, node: Node, drains_anyway: bool) -> bool:
        if self._goal == "rollback" and not drains_anyway:
            return False
        if self.commit:
            # The commit will cost the node another drain. Its paused pods restart in the newest version anyway.

            can_replace = not lacks_auto_upgrade(self._facts)
            return can_replace and drains_anyway and node.name in self._outdated
        # The DaemonSets may not yet show what a killed run has changed.
        loaded, wanted = (find_version(item.get("driver", "")) for item in (node.stack, self.versions(node)))
        lags = bool(loaded and wanted and not wanted.covers(loaded))
        is_resumed = bool(self._hold) and (node.is_unfinished or lags)
        return node.name in self._to_be_outdated or is_resumed or (self._takes_over and node.name in self._outdated)

    def request(self) -> HeldRoll:
        """What the cluster steps have to do about the hold. Call it once every node has its steps."""
        begins = bool(self._due or self.changes_release) and not self.commit
        is_left = bool((self._outdated | self._to_be_outdated) - self._due) and self._goal != "rollback"
        ends = (begins or bool(self._hold)) and not (self.commit or is_left or self._awaits_commit)
        return HeldRoll(self.targets.pins, begins, self._replaces_operands, ends, self.commit)

    @property
    def _awaits_commit(self) -> bool:
        """Whether a GitOps commit is still expected. A run with no target for the Operator must then keep the hold."""
        running = {OPERATOR: self._installed, **running_versions(self._facts)}
        awaited = self._hold["awaited"] if self._hold else {}
        return not self.targets.is_asked and any(running.get(name) != version for name, version in awaited.items())

    def refusals(self) -> Iterator[Finding]:
        yield from self.targets.refusals
        is_sandboxed = self._settings.get("sandboxWorkloads.enabled")
        is_passive = self._facts is not None and self._facts.get("passive_driver_manager")
        if is_sandboxed and self._due & self._users.get("driver", set()) and not is_passive:
            message = "With sandboxWorkloads on, a new driver pod would uncordon its node before it is verified."
            fix = (
                "First set ENABLE_GPU_POD_EVICTION and ENABLE_AUTO_DRAIN to false in driver.manager.env: give those "
                "values in rollout_operator_options, in a run with no other target."
            )
            yield finding("gpu-operator-would-uncordon", "error", OPERATOR, "", message, fix)


def _has_pods(labels: dict[str, str]) -> bool:
    return wants_plugin(labels, "device_plugin") or labels.get("nvidia.com/gpu.deploy.driver") == "true"
