"""The step between reading and changing: audit, plan, and store each node's work order."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import Any

from ...module_utils.cluster.blockers import CONSENTS
from ...module_utils.cluster.memory import without_cycle_collection
from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding
from ...module_utils.phrases import counted
from ..ansible.action import Action
from ..catalog import known_ids, useless_waivers
from ..fleet import Fleet, Node, has_failed
from ..gpu_operator.handover import COMMIT_NEEDED, VALUES_FILE, values_text
from ..model.documents import to_json
from ..model.plan import EXPECTED_DEFERRAL, NodePlan, Plan
from ..model.snapshot import Snapshot
from ..plan import Planned, make_plan
from ..plan.availability import counts_as_failed, down_hosts
from ..plan.newer_versions import NEWER_VERSION
from ..plan.rollouts import name_for
from ..report import plan_lines, write_file
from ..report.build import add_fleet, empty_report
from .context import Run
from .gates import try_gates
from .live_report import write_progress
from .model import ClusterSteps, Roll, RollNode
from .orders import Order, order_for

_NOT_ACTED_ON = (
    "-not-ours",
    "-better-not-offered",
    NEWER_VERSION,
    "stack-needs-cluster",
    "mig-waits-for-operator",
    COMMIT_NEEDED,
    "deckhouse-has-no-operator",
)


@without_cycle_collection()
def decide(run: Run, action: Action) -> dict[str, Any]:
    snapshot = run.store.snapshot.read()
    if answered := run.store.answered.read_all():
        snapshot["nodes"].update(answered)
        run.store.snapshot.write(snapshot)
    fleet, state = run.fleet(snapshot), run.state
    _warn_of_useless_waivers(run, action, fleet)
    planned = make_plan(fleet, run.goal, run.store.approved.find()) if run.goal else None
    if planned and _has_work(planned) and not run.settings.snapshot:
        try_gates(run, planned)
    report = empty_report(state["playbook"], state["dry_run"], state["started"], run.as_of)
    add_fleet(report, fleet, planned)
    run.store.report.write(report)
    _write_documents(run, snapshot, planned)
    if planned is None or state["dry_run"]:
        return {"changed": action.check_mode and planned is not None and _has_work(planned)}
    if planned.plan["blockers"]:
        run.stop("The plan is blocked.")
    elif _has_work(planned):
        action.say(plan_lines(report, action.diff_mode))
        forks = int(action.task_vars["ansible_forks"])
        _write_orders(run, fleet, planned, forks)
        write_progress(run)
        _warn_of_few_forks(action, planned.plan, forks)
    return {}


def _warn_of_useless_waivers(run: Run, action: Action, fleet: Fleet) -> None:
    if not fleet.waivers:
        return
    # A snapshot keeps the findings of a site's rules, but not the rules.
    scanned = scan["findings"] if (scan := fleet.snapshot["scan"]) else []
    # Rules that cannot be read must not stop a run that does not use them, such as a rollback.
    with suppress(RolloutError):
        known = known_ids(fleet.matrix, run.settings.scan_rules) | {item["id"] for item in scanned}
        for warning in useless_waivers((waiver["id"] for waiver in fleet.waivers), known):
            action.warn(warning)


def _has_work(planned: Planned) -> bool:
    plan = planned.plan
    return bool(plan["before"] or plan["after"]) or any(node["status"] == "work" for node in plan["nodes"].values())


def _write_documents(run: Run, snapshot: Snapshot, planned: Planned | None) -> None:
    settings, directory = run.settings, run.settings.report_dir
    if snapshot["scan"] and snapshot["scan"]["policy"]:
        write_file(directory, "selinux-policy.yaml", snapshot["scan"]["policy"])
    if planned and "commit" in planned.plan:
        write_file(directory, VALUES_FILE, values_text(planned.plan["commit"]))
    if not run.state["dry_run"] or run.state["playbook"] == "cluster_audit":
        return
    # What was given as input is never written over.
    write_file(directory, "snapshot.json", to_json(snapshot), unless=settings.snapshot)
    if planned:
        write_file(directory, "plan.json", to_json(planned.plan), unless=settings.plan)


def _write_orders(run: Run, fleet: Fleet, planned: Planned, forks: int) -> None:
    plan, store = planned.plan, run.store
    work = [host for host, entry in plan["nodes"].items() if entry["status"] == "work"]
    orders = {host: order_for(fleet, fleet.nodes[host], plan["nodes"][host], plan["goal"]) for host in work}
    targets = {host: order["target"] for host, order in orders.items() if order["journaled"]}
    rollout = name_for(fleet, targets, datetime.fromisoformat(run.state["started"]))
    for host, order in orders.items():
        order["rollout"] = rollout if host in targets else ""
        store.orders[host].write(order)
    with run.edit_hosts() as hosts:
        hosts["work"], hosts["rolling"] = work, [host for wave in plan["waves"] for host in wave]
    store.lasting_findings.write([item for item in planned.findings if _outlasts_the_run(item)])
    # A change of mode evicts on every node, so one group's consent is not enough.
    consents = {name: all(getattr(node.settings, name) for node in fleet.nodes.values()) for name in CONSENTS}
    steps = ClusterSteps(before=plan["before"], after=plan["after"], waivers=fleet.waivers, consents=consents)
    store.cluster_steps.write(steps)
    unread = (node for host, node in fleet.nodes.items() if plan["nodes"][host]["status"] == "unknown")
    roll = Roll(
        size=fleet.size,
        forks=forks,
        k8s_nodes=list(fleet.gpu_k8s_nodes),
        pools=plan["pools"],
        pool_of=planned.pools,
        unreachable=[node.host for node in unread if counts_as_failed(node)],
        down=down_hosts(fleet),
        failed_earlier=[] if run.goal == "rollback" else _failed_earlier(fleet),
        nodes={host: _roll_node(run, fleet.nodes[host], planned, orders[host]) for host in hosts["rolling"]},
    )
    store.roll.write(roll)


def _roll_node(run: Run, node: Node, planned: Planned, order: Order) -> RollNode:
    plan = planned.plan
    entry, settings = plan["nodes"][node.host], run.node_settings(node.host)
    return RollNode(
        name=node.name,
        node_class=node.node_class,
        priority=settings.priority,
        resumed=order["resumed"],
        is_begun=order["halfway"] or not (order["stops_at_deadline"] or node.has_failed),
        obstructed=entry["note"].startswith(EXPECTED_DEFERRAL),
        boot_id=order["boot_id"],
        rollout=order["rollout"],
        seconds=planned.seconds[node.host],
        seconds_are_given=bool(node.settings.node_duration),
        gpus=len(node.known["gpus"]),
        allocatable=_gpus_to_regain(node, entry, plan),
        has_hooks=bool(settings.before_drain),
        evict_jobs=settings.evict_jobs,
        evict_bare_pods=settings.evict_bare_pods,
        delete_emptydir_data=settings.delete_emptydir_data,
        selector=settings.wait_for["selector"] if settings.wait_for else None,
        wait_timeout=settings.wait_for["timeout"] if settings.wait_for else 0,
    )


def _gpus_to_regain(node: Node, entry: NodePlan, plan: Plan) -> dict[str, int]:
    """The GPUs that the Node has to advertise again. Empty if the rollout changes how they are advertised."""
    changes = {item["component"] for item in (*entry["steps"], *plan["before"])}
    if node.k8s_node is None or not changes.isdisjoint(("mig", "sharing", "mode", "deckhouse")):
        return {}
    return (node.k8s_node["cordon"] or node.k8s_node)["allocatable"]


def _failed_earlier(fleet: Fleet) -> list[str]:
    """The GPU nodes that an earlier run left with a failure, whatever --limit says. By host, where known."""
    hosts = {node.k8s_node["name"]: host for host, node in fleet.nodes.items() if node.k8s_node}
    return [hosts.get(name, name) for name, k8s_node in fleet.gpu_k8s_nodes.items() if has_failed(k8s_node)]


def _outlasts_the_run(item: Finding) -> bool:
    """Whether the final report keeps a planning finding: a waived one, or a request that was not acted on.

    The audit at the end of the run would not find those again.
    """
    return "waived" in item or item["id"].endswith(_NOT_ACTED_ON)


def _warn_of_few_forks(action: Action, plan: Plan, forks: int) -> None:
    widest = max(map(len, plan["waves"]), default=0)
    if widest > forks:
        action.warn(
            f"The max_unavailable limits allow {widest} nodes at once, but Ansible has {counted(forks, 'fork')}, so "
            "no more than that "
            f"will be upgraded at a time. To go faster, run with --forks {widest}."
        )
