"""Joins the cluster's half of a run (Operator, sharing, DRA) to the node roll."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...module_utils.findings import Finding, finding
from ..audit.fleet import CLUSTER
from ..fleet import Fleet, Node, Stack
from ..gpu_operator.plan import OperatorPlan, OperatorRequest, SelectedNode, plan_gpu_operator
from ..gpu_operator.request import HeldRoll
from ..matrix.waivers import in_force
from ..model.plan import Commit, end_versions, host_versions
from ..model.steps import ClusterStep, Step, UpgradeStep
from .route import OPERATOR
from .steps import has_host_toolkit, migrates


@dataclass
class ClusterWork:
    before: list[ClusterStep] = field(default_factory=list)
    after: list[ClusterStep] = field(default_factory=list)
    charts: list[str] = field(default_factory=list)  # the Operator versions that this run installs, in order
    node_steps: dict[str, Step] = field(default_factory=dict)  # by host
    sharing: dict[str, str] = field(default_factory=dict)  # by host, its rollout_sharing in words
    changes: Stack = field(default_factory=dict)  # what the steps do to every node's stack
    findings: list[Finding] = field(default_factory=list)
    commit: Commit | None = None


def plan_cluster_rollback(fleet: Fleet, roll: HeldRoll) -> ClusterWork:
    """Plans the cluster steps of a rollback, which restore the Operator's driver version and nothing else."""
    if fleet.cluster is None or not (roll.begins or roll.ends or roll.commit):
        return ClusterWork()
    request = OperatorRequest(fleet.cluster, {}, fleet.as_of, roll=roll, waived=in_force(fleet.waivers, fleet.as_of))
    return _work(plan_gpu_operator(fleet.matrix, request), {}, [])


def plan_cluster(
    fleet: Fleet, steps: Mapping[str, list[Step]], before: list[UpgradeStep], after: list[UpgradeStep], roll: HeldRoll
) -> ClusterWork:
    """`steps` are those of the nodes that the run may change, by host."""
    settings, nodes = fleet.settings, [fleet.nodes[host] for host in steps]
    if fleet.cluster is None:
        asked = OPERATOR in fleet.goals or settings.mode or any(node.settings.sharing for node in nodes)
        message = "rollout_operator, rollout_mode and rollout_sharing need a cluster, so they are ignored."
        notice = finding(
            "stack-needs-cluster", "warning", OPERATOR, CLUSTER, message, "Run again once the nodes have joined one."
        )
        return ClusterWork(findings=[notice] if asked else [])
    charts = [] if roll.commit else [item["to"] for item in (*before, *after)]
    has_roll = any(end_versions(items) for items in steps.values())
    early = len(before) if has_roll and not roll.begins else len(charts)
    hosts = {node.k8s_node["name"]: node.host for node in nodes if node.k8s_node}
    request = OperatorRequest(
        cluster=fleet.cluster,
        nodes={name: _selected_node(fleet, fleet.nodes[host], steps[host]) for name, host in hosts.items()},
        as_of=fleet.as_of,
        versions_before=charts[:early],
        versions_after=charts[early:],
        version=fleet.goals.get(OPERATOR),
        mode=settings.mode,
        options=settings.operator_options,
        roll=roll,
        waived=in_force(fleet.waivers, fleet.as_of),
    )
    work = _work(plan_gpu_operator(fleet.matrix, request), hosts, charts)
    if charts:
        plugin = fleet.matrix.operator_components(charts[-1]).get("device_plugin")
        work.changes = {OPERATOR: charts[-1], "device_plugin": plugin}
    if settings.mode and not roll.commit:
        work.changes["mode"] = settings.mode
    return work


def _work(planned: OperatorPlan, hosts: Mapping[str, str], charts: list[str]) -> ClusterWork:
    work = ClusterWork(planned.before, planned.after, charts)
    work.commit = planned.commit
    work.findings = [
        {**item, "subject": hosts.get(item["subject"], item["subject"] or CLUSTER)} for item in planned.findings
    ]
    work.node_steps = {hosts[name]: item for name, item in planned.node_steps.items()}
    work.sharing = {hosts[name]: text for name, text in planned.sharing.items()}
    return work


def _selected_node(fleet: Fleet, node: Node, steps: list[Step]) -> SelectedNode:
    ends = end_versions(steps)
    return SelectedNode(
        facts=node.facts,
        sharing=node.settings.sharing,
        host_driver=node.known["driver"]["owner"] in ("packages", "runfile") or "driver" in host_versions(steps),
        host_toolkit=has_host_toolkit(node, steps),
        containerd=ends.get("containerd"),
        driver=ends.get("driver"),
        cdmm=node.settings.cdmm,
        migrates=any(migrates(node, item) for item in steps),
    )
