"""Steps, waves and blockers for a fleet. Pure: it reads only the snapshot, the matrix and the targets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.cluster.driver_upgrades import OWN_SKIP
from ...module_utils.findings import Finding, is_blocking
from ...module_utils.node.components import versions_in
from ..audit import about, waived
from ..audit.fleet import CLUSTER
from ..audit.node import has_stale_boot_id, identity_findings
from ..fleet import Fleet, Node
from ..gpu_operator.handover import COMMIT_NEEDED, commit_blocked
from ..gpu_operator.request import HeldRoll
from ..matrix import is_about_age
from ..model.documents import SCHEMA
from ..model.plan import EXPECTED_DEFERRAL, Goal, NodePlan, Plan, Status, changed_components
from ..model.steps import LaterStep, Step, step
from ..schedule.forecast import forecast_waves
from ..schedule.scheduler import Candidate, Place
from . import approval, checks
from .availability import deferral_reason, down_hosts, is_out, is_skipped, limits_for, no_room_reason, zone_of
from .cluster import ClusterWork, plan_cluster, plan_cluster_rollback
from .duration import Durations
from .maintenance import hooks_of, maintenance_findings
from .newer_versions import NewerVersions
from .offers import Offers
from .operator_roll import OperatorRoll, is_deployed_elsewhere
from .pools import Pools
from .rollback import has_changes, is_in_scope, rollback_steps
from .rollouts import newest_rollout
from .route import OPERATOR, Route, Router, managed_components, shared_operator_upgrades
from .steps import NodeSteps, drains, is_halfway
from .workloads import affected_workloads, loads_of


@dataclass
class Planned:
    plan: Plan
    # What planning found out, beyond the audit. The plan's blockers are among them.
    findings: list[Finding]
    # The matrix's errors and warnings that would still hold afterwards, by host.
    remaining: dict[str, list[Finding]]
    # The pool of each GPU node, by Node name, or by host without a cluster.
    pools: dict[str, str]
    # How long each host that is drained is expected to take.
    seconds: dict[str, int]


@dataclass
class _Draft:
    node: Node
    route: Route = field(default_factory=Route)
    steps: list[Step] = field(default_factory=list)
    status: Status | None = None
    note: str = ""


def make_plan(fleet: Fleet, goal: Goal, approved: Plan | None = None) -> Planned:
    return _Planner(fleet, goal, approved).run()


def _skipped(node: Node, why: str) -> _Draft:
    """Skips a node. One that an earlier run left unfinished is deferred instead, so that the run does not pass."""
    if node.is_unfinished or node.is_waiting or (node.facts and is_halfway(node.facts)):
        return _Draft(node, status="deferred", note=f"{why} An earlier run left it cordoned, failed or half changed.")
    return _Draft(node, status="skipped", note=why)


class _Planner:
    def __init__(self, fleet: Fleet, goal: Goal, approved: Plan | None) -> None:
        self.fleet, self.goal, self.approved = fleet, goal, approved
        self.refusals: list[Finding] = []  # no waiver covers these
        self.findings: list[Finding] = []  # unwaived errors among these block as well
        self.remaining: dict[str, list[Finding]] = {}
        self.pools = Pools(fleet)
        self.limits = limits_for(fleet.settings, fleet.size, self.pools.limits)
        self.drafts = [self._screen(node) for node in fleet.nodes.values()]
        self.open = [draft for draft in self.drafts if draft.status is None]
        self.operator: OperatorRoll
        self.holds = False  # whether the Operator's own upgrades are held before the roll

    def run(self) -> Planned:
        if self.approved:
            approval.check_usable(self.approved, self.fleet)
        cluster = self._restore() if self.goal == "rollback" else self._advance()
        for draft in self.open:
            self._check(draft, cluster)
        if cluster.before or cluster.after or any(drains(draft.steps) for draft in self.open):
            unread = (draft.node for draft in self.drafts if draft.status == "unknown")
            self.findings += about(CLUSTER, checks.failure_forecast(self.fleet, unread))
        held_back = [d.node.host for d in self.open if d.status == "deferred" and changed_components(d.steps)]
        upgrades = cluster.charts if cluster.after or self.holds else []
        self.findings += about(CLUSTER, checks.operator_upgrade_forecast(upgrades, held_back, self.holds))
        self.findings += self._toolkits_left_behind(cluster)
        durations = Durations(self.fleet, {d.node.host: d.steps for d in self.open if not d.status and drains(d.steps)})
        self.refusals += about(CLUSTER, durations.findings())
        findings = [*self.refusals, *waived(self.fleet, self.findings)]
        blockers = [item for item in findings if is_blocking(item)]
        blocked = {item["subject"]: item["message"] for item in reversed(blockers)}
        for draft in self.drafts:
            if draft.node.host in blocked:
                draft.status, draft.note = "blocked", blocked[draft.node.host]
        waves = self._waves()
        wave_of = {host: number for number, wave in enumerate(waves, 1) for host in wave}
        plan = Plan(
            schema=SCHEMA,
            kind="plan",
            goal=self.goal,
            created=self.fleet.snapshot["created"],
            as_of=self.fleet.as_of.isoformat(),
            cluster=self.fleet.cluster["uid"] if self.fleet.cluster else None,
            variables=self.fleet.snapshot["variables"],
            helm_values=approval.helm_values(self.fleet),
            max_unavailable=self.limits.total,
            pools=self.pools.limits,
            workloads=affected_workloads(self.fleet, (self.fleet.nodes[host] for host in wave_of)),
            hooks=hooks_of(self.fleet, wave_of),
            conditions=approval.conditions(self.fleet.settings),
            before=cluster.before,
            waves=waves,
            after=cluster.after,
            later=self._later(cluster),
            blockers=blockers,
            nodes={draft.node.host: self._entry(draft, wave_of.get(draft.node.host)) for draft in self.drafts},
        )
        for host, sharing in cluster.sharing.items():
            plan["nodes"][host]["sharing"] = sharing
        if cluster.commit:
            plan["commit"] = cluster.commit
        if waves:
            plan["forecast"] = durations.forecast(waves)
        return Planned(plan, findings, self.remaining, self.pools.of, durations.seconds)

    def _toolkits_left_behind(self, cluster: ClusterWork) -> list[Finding]:
        """Reports host toolkits that are too old for the new chart.

        Under GitOps they block only the commit, and the other nodes are still upgraded.
        """
        chart = cluster.commit["version"] if cluster.commit else next(reversed(cluster.charts), None)
        rolled = {draft.node.host for draft in self.open if draft.status is None}
        found = list(checks.toolkits_left_behind(self.fleet, chart, rolled))
        obstacles = list(filter(is_blocking, waived(self.fleet, found)))
        if not (cluster.commit and obstacles):
            return found
        cluster.commit = None
        self.findings[:] = [item for item in self.findings if item["id"] != COMMIT_NEEDED]
        return [*about(CLUSTER, [commit_blocked(str(chart), obstacles[0])])]

    def _screen(self, node: Node) -> _Draft:
        """Sets aside the nodes for which no steps can or should be derived."""
        if is_skipped(node.k8s_node, self.fleet.settings):
            return _skipped(node, f"The Node has the label {self.fleet.settings.skip_label}.")
        if self.approved and self.approved["nodes"].get(node.host, {"status": "unknown"})["status"] in (
            "unknown",
            "skipped",
        ):
            return _skipped(node, "The approved plan does not cover this node.")
        if node.facts is None:
            return _Draft(node, status="unknown", note=node.error or "")
        if has_stale_boot_id(self.fleet, node):
            return _Draft(
                node,
                status="deferred",
                note="The Node is not Ready, and its kubelet has not reported since the host booted.",
            )
        if self.goal == "upgrade" and checks.only_serves_vms(node):
            return _Draft(node, status="skipped", note="All its GPUs are passed through to virtual machines.")
        refusals = list(identity_findings(self.fleet, node))
        if self.goal != "stack":
            refusals += about(node.host, checks.platform_refusals(node))
        self.refusals += refusals[:1]
        return _Draft(node, status="blocked") if refusals else _Draft(node)

    def _restore(self) -> ClusterWork:
        newest = newest_rollout(self.fleet) if self.fleet.settings.rollback_scope == "latest" else None
        returning = [draft.node for draft in self.open if is_in_scope(draft.node, newest)]
        self.operator = OperatorRoll(self.fleet, self.goal, returning, [])
        for draft in self.open:
            draft.steps = rollback_steps(draft.node, newest, self.operator)
            journal = draft.node.known["journal"]
            if not journal or not has_changes(draft.node) or is_in_scope(draft.node, newest):
                continue
            if newest and newest.may_have_made(journal) and not draft.steps:
                draft.status = "deferred"
                draft.note = (
                    "The node's journal names no rollout, and its targets differ from those of the newest rollout. "
                    "To roll the node back, set rollout_rollback_scope: each. "
                    "To keep it as it is, exclude it with --limit."
                )
            else:
                draft.note = (
                    "The newest rollout did not change this node. "
                    "To undo an earlier one, set rollout_rollback_scope: each."
                )
        cluster = plan_cluster_rollback(self.fleet, self._held_roll())
        self.findings += cluster.findings
        return cluster

    def _held_roll(self) -> HeldRoll:
        roll = self.operator.request()
        self.holds = roll.begins or bool(roll.commit)
        self.refusals += about(CLUSTER, self.operator.refusals())
        self.findings += about(CLUSTER, self.operator.targets.findings)
        return roll

    def _advance(self) -> ClusterWork:
        offers = Offers((draft.node for draft in self.open), approval.approved_versions(self.approved))
        router, newer = Router(self.fleet, offers), NewerVersions(self.fleet)
        for draft in self.open:
            ours = managed_components(self.fleet, draft.node) if self.goal == "upgrade" else ()
            draft.route = router.route(draft.node, ours)
            self.refusals += about(draft.node.host, draft.route.refusals)
            self.findings += about(draft.node.host, draft.route.warnings)
            if self.goal == "upgrade":
                self.findings += about(draft.node.host, checks.ignored_targets(self.fleet, draft.node, ours))
        if not self.open and not self.refusals:
            self.refusals += about(CLUSTER, checks.unplanned_operator_upgrade(self.fleet))
        before, after = shared_operator_upgrades(draft.route for draft in self.open)
        if is_deployed_elsewhere(self.fleet):
            # Each version takes a commit, which comes after this run's work on the nodes.
            before, after = [], [*before, *after][:1]
        upgrades = [upgrade["to"] for upgrade in (*before, *after)]
        self.operator = OperatorRoll(self.fleet, self.goal, [draft.node for draft in self.open], upgrades)
        for draft in self.open:
            if len(draft.route.before) > len(before):
                draft.route = Route(draft.route.choices, later=[*draft.route.roll, *draft.route.later])
            if self.goal == "upgrade" and not draft.route.refusals:
                self._derive(draft, offers)
                self.findings += about(draft.node.host, newer.findings(draft.node, draft.route.choices, draft.steps))
            elif self.goal == "stack" and (steps := self.operator.steps(draft.node, draft.node.is_unfinished)):
                draft.steps = [*steps, step("node", "verify", None, None, "Verifies that the GPUs work.")]
        cluster = plan_cluster(self.fleet, {d.node.host: d.steps for d in self.open}, before, after, self._held_roll())
        self.findings += cluster.findings
        if self.approved and (stale := approval.cluster_staleness([*cluster.before, *cluster.after], self.approved)):
            self.refusals += about(CLUSTER, [stale])
        if self.approved and (cluster.before or cluster.after):
            self.refusals += about(CLUSTER, approval.changed_helm_values(self.fleet, self.approved))
        for draft in self.open:
            self._add_sharing(draft, cluster)
        return cluster

    def _derive(self, draft: _Draft, offers: Offers) -> None:
        node = draft.node
        if self.approved and approval.is_finished(node, self.approved["nodes"][node.host]):
            return
        derived = NodeSteps(self.fleet, node, draft.route, offers, self.operator)
        draft.steps = derived.derive()
        self.refusals += about(node.host, derived.refusals)
        self.findings += about(node.host, derived.conflicts)
        # A config that is not ours to change was evaluated by the audit, and does not block the plan.
        if "containerd" in changed_components(draft.steps) or "containerd" in draft.route.choices:
            self.findings += about(node.host, derived.config_findings)

    def _add_sharing(self, draft: _Draft, cluster: ClusterWork) -> None:
        if sharing := cluster.node_steps.get(draft.node.host):
            draft.steps.append(sharing)
        if self.goal != "stack":
            return
        journal = draft.node.known["journal"]
        only_pods = journal and journal["target"] and journal["target"].keys() <= set(draft.node.from_operator)
        if is_halfway(draft.node.known) and not only_pods:
            draft.status, draft.note = (
                "deferred",
                "An upgrade stopped halfway on this node. Run gpufleet.rollout.upgrade first.",
            )
        elif draft.node.is_unfinished and not draft.steps:
            draft.steps.append(step("node", "verify", None, None, "An earlier run did not finish."))

    def _check(self, draft: _Draft, cluster: ClusterWork) -> None:
        fleet, node, steps = self.fleet, draft.node, draft.steps
        if self.approved and (stale := approval.staleness(node, steps, self.approved["nodes"][node.host])):
            self.refusals += about(node.host, [stale])
        if self.approved and drains(steps):
            self.refusals += about(node.host, approval.changed_hooks(fleet, node, self.approved["nodes"][node.host]))
        is_undone = any(item["action"] == "restore" for item in steps)
        self.refusals += about(node.host, checks.unknown_change_refusal(node, is_undone) if steps else ())
        stack = checks.end_stack(node, steps, {**cluster.changes, **self.operator.versions(node)})
        self.remaining[node.host] = fleet.evaluate(stack)
        errors = checks.resulting_errors(fleet, node, steps, stack)
        self.findings += about(node.host, self._exempt(node, errors) if self.goal == "rollback" else errors)
        if not drains(steps) or draft.status:
            return
        if reason := deferral_reason(node.k8s_node, self.holds):
            draft.status, draft.note = "deferred", reason
            return
        if node.k8s_node and OWN_SKIP in node.k8s_node["labels"] and fleet.operator_owner == "unknown":
            draft.status = "deferred"
            draft.note = (
                "A rollout has put this node's GPU Operator pods on hold, and this account cannot read the GPU "
                "Operator's Helm release."
            )
            return
        self.refusals += about(
            node.host, [*checks.duplicate_host_refusal(fleet, node), *checks.live_pods_refusal(fleet, node)]
        )
        self.findings += about(node.host, [*checks.hold_forecast(node, steps), *checks.drain_forecast(fleet, node)])
        self.findings += about(node.host, checks.mig_forecast(fleet, node, steps))
        self.findings += about(node.host, checks.broken_packages(node, steps))
        self.findings += about(node.host, maintenance_findings(fleet, node, steps))
        # Once a node is half changed, or is being rolled back, refusing would not make it any safer.
        can_refuse = self.goal != "rollback" and not is_halfway(node.known)
        self.findings += about(
            node.host, checks.rollback_gap_findings(self._gaps(draft), "error" if can_refuse else "warning")
        )
        if obstacles := checks.obstacles(fleet, node):
            draft.note = f"{EXPECTED_DEFERRAL} {obstacles[0]['message']}"

    def _exempt(self, node: Node, errors: Iterable[Finding]) -> list[Finding]:
        """Keeps only the errors that should block a rollback.

        The recorded state worked, however old it is, so only conflicts with the present cluster count.
        """
        journal = node.known["journal"]
        alone = versions_in(journal["before"]) if journal else {}
        own = {item["id"] for item in self.fleet.evaluate({key: value for key, value in alone.items() if value})}
        return [item for item in errors if not is_about_age(item) and item["id"] not in own]

    def _gaps(self, draft: _Draft) -> list[str]:
        journal = draft.node.known["journal"]
        if journal and (is_halfway(draft.node.known) or any(item["action"] == "restore" for item in draft.steps)):
            return journal["unsecured"]
        return checks.missing_rollback_packages(draft.node, draft.steps)

    def _waves(self) -> list[list[str]]:
        fleet, settings = self.fleet, self.fleet.settings
        rolling = {draft.node.host: draft for draft in self.open if draft.status is None and drains(draft.steps)}
        ours = {draft.node.name for draft in rolling.values() if draft.node.k8s_node and draft.node.k8s_node["cordon"]}
        out = [
            Place(zone_of(k8s_node, settings), self.pools.of.get(name))
            for name, k8s_node in fleet.gpu_k8s_nodes.items()
            if is_out(k8s_node) and name not in ours
        ]
        out += [Place(pool=self.pools.of.get(host)) for host in down_hosts(fleet)]
        if self.approved:
            # Unfinished nodes go first here too: they hold the slots that an earlier wave would wait for.
            unfinished = [host for host, draft in rolling.items() if draft.node.is_unfinished]
            fresh = rolling.keys() - unfinished
            waves = [[host for host in wave if host in fresh] for wave in self.approved["waves"]]
            waves = [wave for wave in (unfinished, *waves) if wave]
        else:
            nodes = [draft.node for draft in rolling.values()]
            waves = forecast_waves(self._candidates(nodes), self.limits, out, settings.canary)
        for host in rolling.keys() - {host for wave in waves for host in wave}:
            why = no_room_reason(self.limits, settings, self.pools.of.get(rolling[host].node.name), len(out))
            rolling[host].status = "deferred"
            rolling[host].note = "The node is in no wave of the approved plan." if self.approved else why
        return waves

    def _candidates(self, nodes: list[Node]) -> Iterator[Candidate]:
        loads = loads_of(self.fleet, nodes)
        for node in nodes:
            load, k8s_node = loads[node.host], node.k8s_node
            yield Candidate(
                node.host,
                node.node_class,
                Place(zone_of(k8s_node, self.fleet.settings), self.pools.of.get(node.name)),
                node.settings.priority,
                resumed=node.is_unfinished,
                obstructed=bool(checks.obstacles(self.fleet, node)),
                busy=load.busy,
                # A snapshot without workloads only counts the pods that have GPUs.
                gpus=load.gpus or (k8s_node["gpu_pods"] if k8s_node else 0),
                pods=k8s_node["pods"] if k8s_node else 0,
                jobs=tuple(sorted(load.jobs)),
            )

    def _later(self, cluster: ClusterWork) -> list[LaterStep]:
        later: dict[tuple[Any, ...], LaterStep] = {}
        for draft in self.open:
            route = draft.route
            for upgrade in (*route.before, *route.after, *route.later):
                is_operator = upgrade["component"] == OPERATOR
                if is_operator and upgrade["to"] in cluster.charts:
                    continue
                on_node = upgrade["component"] in route.choices
                key = (upgrade["component"], upgrade["from"], upgrade["to"])
                entry = later.setdefault(key, {**upgrade, "ours": is_operator or on_node, "hosts": []})
                entry["hosts"] += [draft.node.host] if on_node else []
        return list(later.values())

    def _entry(self, draft: _Draft, wave: int | None) -> NodePlan:
        node = draft.node
        return NodePlan(
            node=node.k8s_node["name"] if node.k8s_node else None,
            status=draft.status or ("work" if draft.steps else "current"),
            note=draft.note,
            steps=draft.steps,
            drains=drains(draft.steps),
            reboots=any(item["action"] == "reboot" for item in draft.steps),
            wave=wave,
            no_way_back=self._gaps(draft) if draft.steps else [],
            state=approval.relevant_state(node) if node.facts else {},
            variables=self.fleet.snapshot["nodes"][node.host]["variables"],
            hooks=self.fleet.snapshot["nodes"][node.host].get("hooks", {}),
        )
