"""The steps that read nodes, repositories and the cluster into a snapshot. They change nothing."""

from __future__ import annotations

import json
import time
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils.cluster.facts import ClusterFacts
from ...module_utils.cluster.operator.names import MIG_CONFIG_NAME
from ...module_utils.cluster.operator.settings import is_default_mig_config
from ...module_utils.cluster.operator.values import merged, nested
from ...module_utils.errors import RolloutError
from ...module_utils.node.facts import NodeFacts
from ..ansible.action import Action
from ..cluster_audit import scan
from ..fleet import POOL_VARIABLES, Fleet, Node
from ..gpu_operator.options import read_options
from ..model.documents import SCHEMA
from ..model.plan import NodePlan, end_versions
from ..model.snapshot import Scan, Snapshot, SnapshotNode
from ..node import read_node
from ..plan import make_plan
from ..settings import FleetSettings, NodeSettings, check_names, known_names, read_settings, stored
from ..settings.targets import is_named
from .approved import under_plan
from .context import Run
from .hooks import read_hooks
from .repositories import questions_for

_RETRY_SECONDS = 5


def observe_node(run: Run, action: Action) -> dict[str, Any]:
    host = action.host
    try:
        variables = _node_variables(run, action)
        hooks = read_hooks(run, action, variables)
    except RolloutError as error:
        raise RolloutError(f"{host}: {error.cause}", error.fix) from None
    facts, problem = try_to_read(action)
    groups = sorted(action.task_vars["group_names"])
    entry = SnapshotNode(
        groups=groups, variables=stored(variables, NodeSettings), facts=facts, error=problem, offers=None
    )
    hooks.add_to(entry)
    run.store.variables[host].write(variables | hooks.paths)
    run.store.observed[host].write(entry)
    if problem:
        action.warn(f"{host} could not be read: {problem}")
    return {}


def await_node(run: Run, action: Action) -> dict[str, Any]:
    """Waits until the host can be read. The run that cordoned it may have died while it was rebooting."""
    entry = run.store.observed[action.host].read()
    timeout = run.node_settings(action.host).reboot_timeout
    give_up = time.monotonic() + timeout
    while entry["facts"] is None and time.monotonic() < give_up and not run.is_late():
        time.sleep(_RETRY_SECONDS)
        entry["facts"], entry["error"] = try_to_read(action)
    run.store.observed[action.host].write(entry)
    return {}


def try_to_read(action: Action) -> tuple[NodeFacts | None, str | None]:
    try:
        return read_node(action), None
    except (AnsibleConnectionFailure, RolloutError) as error:
        action.forget_connection()
        return None, " ".join(str(error).split())[:500]


def read_cluster(run: Run, action: Action, names: list[str], gather: list[str], **more: str) -> ClusterFacts:
    args = {**run.kube_args, "nodes": names, "gather": gather, **more}
    cluster: ClusterFacts = action.call("cluster_info", args)["cluster"]
    return cluster


def observe_cluster(run: Run, action: Action) -> dict[str, Any]:
    """Completes the snapshot, and finds the nodes whose repositories have to be asked."""
    settings, playbook, is_dry = run.settings, run.state["playbook"], run.state["dry_run"]
    observed = run.store.observed.read_all()
    nodes = {host: observed[host] for host in run.hosts["selected"] if host in observed}
    live = settings.cluster and not (playbook == "cluster_audit" and settings.manifests)
    snapshot = Snapshot(
        schema=SCHEMA,
        kind="snapshot",
        created=run.state["started"],
        variables={**stored(run.state["variables"], FleetSettings), **_run_waivers(action, nodes)},
        group_size=run.state["group_size"],
        nodes=nodes,
        others=_others(run, action, nodes) if run.goal else {},
        cluster=_whole_cluster(run, action, nodes) if live and playbook != "cluster_audit" else None,
        scan=None,
    )
    fleet, changed = run.fleet(snapshot), False
    draft = make_plan(fleet, "upgrade").plan["nodes"] if run.goal == "upgrade" else {}
    if playbook == "cluster_audit" or (
        playbook in ("audit", "plan") and settings.scan and (live or settings.manifests)
    ):
        scanned = scan(action, _scan_args(run, fleet, draft, _scan_targets(run, action)), _scan_values(run, fleet))
        changed = bool(scanned.get("changed"))
        snapshot["scan"] = Scan(findings=scanned["findings"], selinux=scanned["selinux"], policy=scanned["policy"])
    run.store.snapshot.write(snapshot)
    questions = questions_for(fleet, draft, is_dry)
    for host, question in questions.items():
        run.store.questions[host].write(question)
    with run.edit_hosts() as hosts:
        hosts["asking"] = list(questions)
        hosts["awaited"] = [host for host, node in fleet.nodes.items() if _may_return(node) and not is_dry]
    return {"changed": changed}


def _may_return(node: Node) -> bool:
    """Whether an unreadable node may still be rebooting. One with a recorded failure is not waited for."""
    return node.facts is None and node.cordoned_by_us and not node.has_failed


def _others(run: Run, action: Action, nodes: dict[str, SnapshotNode]) -> dict[str, dict[str, Any]]:
    return {host: action.variables_of(host, POOL_VARIABLES) for host in run.hosts["matching"] if host not in nodes}


def _whole_cluster(run: Run, action: Action, nodes: dict[str, SnapshotNode]) -> ClusterFacts:
    names = [entry["variables"].get("rollout_node_name") or host for host, entry in nodes.items()]
    # Before a device plugin runs, only the inventory says that a node outside --limit has GPUs.
    names += [host for host in run.hosts["matching"] if host not in nodes]
    gather = ["nodes", "drain", "addons", "operator", *(["workloads"] if run.settings.mode else [])]
    # A run that changes something holds the Lease itself.
    gather += ["rollout"] if run.state["dry_run"] else []
    # Pods that the drain waits for block nothing. Where groups wait for different pods, all are forecast.
    waits = (read_settings(NodeSettings, variables).wait_for for variables in run.store.variables.read_all().values())
    selectors = {wait and wait["selector"] for wait in waits}
    shared = selectors.pop() if len(selectors) == 1 else None
    return read_cluster(run, action, names, gather, **({"wait_selector": shared} if shared else {}))


def _node_variables(run: Run, action: Action) -> dict[str, Any]:
    check_names(action.task_vars)
    _require_one_value(run, action)
    variables = action.variables(known_names(NodeSettings))
    if (planned := run.store.approved_variables[action.host].find()) is not None:
        variables = under_plan(action, variables, planned, NodeSettings)
    return variables


def _require_one_value(run: Run, action: Action) -> None:
    """Raises if a fleet-wide variable differs from its value on the first host.

    A template that uses the time differs each time that it is evaluated, so it is exempt.
    """

    def as_stored(variables: dict[str, Any]) -> Any:
        return json.loads(json.dumps(variables, default=str))

    here, first, first_host = (
        as_stored(action.variables(known_names(FleetSettings))),
        run.store.given.read(),
        run.hosts["selected"][0],
    )
    for name in here.keys() | first.keys():
        is_same = here.get(name) == first.get(name) or action.host == first_host
        if not is_same and (
            name not in here or as_stored(action.variables_of(first_host, [name])).get(name) == first.get(name)
        ):
            raise RolloutError(
                f"{name} differs from its value on {first_host}, but a run can have only one value.",
                "Give all GPU nodes the same value, or set it with -e.",
            )


def _run_waivers(action: Action, nodes: dict[str, SnapshotNode]) -> dict[str, Any]:
    """The waivers of a run that has no nodes. Otherwise each node carries its own."""
    return {} if nodes else action.variables(["rollout_waivers"])


def _driver_afterwards(node: Node, draft: dict[str, NodePlan]) -> str | None:
    """The node's driver after the plan, against which the workloads' images are evaluated."""
    planned = end_versions(draft[node.host]["steps"]) if node.host in draft else {}
    return planned.get("driver") or node.stack.get("driver")


def _scan_targets(run: Run, action: Action) -> dict[str, Any]:
    """The target versions for the cluster audit. The driver counts only from -e, since groups may differ."""
    driver = action.play_variable("rollout_driver") if run.state["playbook"] == "cluster_audit" else None
    named = {"gpu_operator": run.settings.operator, "driver": driver if is_named(driver or "auto") else None}
    return {**run.settings.addons, **{key: value for key, value in named.items() if value}}


def _scan_values(run: Run, fleet: Fleet) -> dict[str, Any]:
    """What the upgrade will set in the Operator's chart, so that an override which it fixes is no finding."""
    if not run.settings.operator:
        return {}
    options = read_options(run.settings.operator_options)
    ours: dict[str, Any] = {}
    if options.toolkit != "auto":
        ours["toolkit.enabled"] = options.toolkit == "chart"
    # The planner chooses and evaluates the toolkit of a release that it upgrades.
    if options.toolkit_version or (run.goal and fleet.operator_owner == "helm"):
        ours["toolkit.version"] = options.toolkit_version
    if run.goal and fleet.operator_owner == "helm" and fleet.operator and is_default_mig_config(fleet.operator):
        ours[MIG_CONFIG_NAME] = None
    return merged(nested(ours), options.values or {})


def _scan_args(run: Run, fleet: Fleet, draft: dict[str, NodePlan], targets: dict[str, Any]) -> dict[str, Any]:
    settings = run.settings
    applies = run.state["playbook"] == "cluster_audit"
    nodes = {
        node.k8s_node["name"]: {
            "selinux": node.facts["selinux"],
            "driver": _driver_afterwards(node, draft),
            "gpus": list(node.gpu_ids),
        }
        for node in fleet.nodes.values()
        if node.facts and node.k8s_node
    }
    args = {
        **({"manifests": settings.manifests} if settings.manifests else run.kube_args),
        "manifests_exclude": settings.manifests_exclude,
        "kubernetes": settings.kubernetes,
        "addons": targets,
        "rules": settings.scan_rules,
        "matrix_overlay": settings.matrix_overlay,
        "as_of": run.as_of.isoformat(),
        "nodes": nodes,
        "selinux_metrics": settings.selinux_metrics,
        "policy": settings.selinux_policy if applies else None,
    }
    return {name: value for name, value in args.items() if value}
