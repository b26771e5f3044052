"""The first steps of a run: which hosts, and with what settings."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils.cluster.memory import without_cycle_collection
from ...module_utils.errors import RolloutError
from ..ansible.action import Action
from ..fleet import POOL_VARIABLES
from ..model.plan import Plan, read_plan
from ..model.report import Playbook
from ..model.snapshot import SnapshotNode, read_snapshot
from ..settings import FleetSettings, NodeSettings, check_names, known_names, read_settings, stored
from .approved import under_conditions, under_plan
from .context import Run, now, with_full_kubeconfig
from .hooks import HOOKS, read_hooks
from .live_report import write_progress
from .model import Hosts, Slots, State
from .store import Store

_READ_ONLY = ("audit", "plan", "cluster_audit", "status")
_WITHOUT_HOSTS = ("cluster_audit", "status")


def begin(action: Action, store: Store, playbook: Playbook) -> None:
    store.clear()
    store.hosts.write(Hosts(matching=[], selected=[], awaited=[], asking=[], work=[], rolling=[]))
    state = State(
        playbook=playbook,
        dry_run=playbook in _READ_ONLY or action.check_mode,
        started=now().isoformat(),
        pattern="",
        group_size=0,
        variables={},
        error=None,
        leased=False,
        failed=[],
        kept=[],
        cluster_steps_done=[],
        slots=Slots(open=False, active=[], admitted=[], lines=[], question=None, answer=None),
    )
    store.state.write(state)


def select(run: Run, action: Action) -> dict[str, Any]:
    """Finds the hosts. Without any to read, the host of this task carries the remaining steps."""
    with run.edit() as state:
        state["variables"] = action.variables(["rollout_report_dir"])
        state["pattern"] = pattern = action.play_variable("rollout_hosts") or FleetSettings.hosts
    needs_none = action.variable("rollout_snapshot") or state["playbook"] in _WITHOUT_HOSTS
    # Ansible warns of a group that is not there.
    is_absent = pattern == FleetSettings.hosts and pattern not in action.task_vars["groups"]
    matching = [] if needs_none and is_absent else action.hosts_matching(pattern)
    allowed = set(action.task_vars["ansible_play_hosts_all"])
    selected = [host for host in matching if host in allowed]
    with run.edit() as state:
        state["group_size"] = len(matching)
    if needs_none:
        selected = selected[:1] or [action.host]
    elif not selected:
        _check_pattern(run, action)
        limit = action.task_vars.get("ansible_limit")
        raise RolloutError(
            f"No host matches {pattern!r}{f' within --limit {limit}' if matching else ''}.",
            "Check -i and --limit, and put the GPU nodes in the group gpu_nodes or give -e rollout_hosts=PATTERN.",
        )
    with run.edit_hosts() as hosts:
        hosts["matching"], hosts["selected"] = matching, selected
    return {}


def configure(run: Run, action: Action) -> dict[str, Any]:
    """Reads the fleet's settings, on the first selected host so that its groups' variables count."""
    variables = action.variables(known_names(FleetSettings))
    run.store.given.write(variables)
    with run.edit() as state:
        state["variables"] = {name: variables[name] for name in ("rollout_report_dir",) if name in variables}
    if unknown := check_names(action.task_vars):
        action.warn(f"gpufleet.rollout does not know these variables, and ignores them: {', '.join(unknown)}")
    _check_pattern(run, action)
    settings = read_settings(FleetSettings, variables)
    if settings.kube_host != "localhost" and settings.kube_host not in action.task_vars["groups"]["all"]:
        action.warn(f"rollout_kube_host {settings.kube_host} is not in the inventory; connecting to it by name.")
    if state["playbook"] != "status":
        variables = _open_files(run, action, settings, variables)
    with run.edit() as state:
        state["variables"] = with_full_kubeconfig(variables)
    return {}


def take_lease(run: Run, action: Action) -> dict[str, Any]:
    run.lease(action, "present")
    with run.edit() as state:
        state["leased"] = True
    return {}


def _open_files(run: Run, action: Action, settings: FleetSettings, variables: dict[str, Any]) -> dict[str, Any]:
    """Returns the variables as an approved plan or a snapshot completes them."""
    _check_report_dir(settings)
    if not run.state["dry_run"]:
        # Otherwise, after an interruption, the report of the run before would pass for this one's.
        write_progress(run)
    if settings.plan:
        plan = _load_plan(run, settings.plan)
        variables = under_conditions(under_plan(action, variables, plan["variables"], FleetSettings), plan)
    return _load_snapshot(run, action, settings.snapshot, variables) if settings.snapshot else variables


def _check_pattern(run: Run, action: Action) -> None:
    seen = action.variable("rollout_hosts")
    if seen and seen != run.state["pattern"]:
        raise RolloutError(
            f"The inventory sets rollout_hosts to {seen!r}, but Ansible ignores it there and chose "
            f"{run.state['pattern']!r}.",
            f"Give it on the command line: -e rollout_hosts={seen}",
        )


def _check_report_dir(settings: FleetSettings) -> None:
    directory = Path(settings.report_dir).expanduser()
    fix = "Set rollout_report_dir to a writable directory."
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RolloutError(f"{directory} cannot be created: {error.strerror}.", fix) from None
    if not os.access(directory, os.W_OK):
        raise RolloutError(f"{directory} is not writable.", fix)


def _load_plan(run: Run, path: str) -> Plan:
    if run.state["playbook"] != "upgrade":
        raise RolloutError("Only gpufleet.rollout.upgrade carries out a plan.", "Leave rollout_plan out.")
    plan = read_plan(path)
    if plan["goal"] != "upgrade":
        raise RolloutError(f"{path} plans a {plan['goal']}, not an upgrade.", "Run gpufleet.rollout.plan.")
    run.store.approved.write(plan)
    for host in run.hosts["selected"]:
        if host in plan["nodes"]:
            run.store.approved_variables[host].write(plan["nodes"][host]["variables"])
    return plan


@without_cycle_collection()
def _load_snapshot(run: Run, action: Action, path: str, variables: dict[str, Any]) -> dict[str, Any]:
    """Loads a snapshot. Variables that are given now override its own, which allows what-if plans."""
    if not run.state["dry_run"]:
        raise RolloutError(
            "A snapshot works only with audit and plan. Nodes are never changed from a snapshot.",
            "Leave rollout_snapshot out.",
        )
    if not action.play_variable("rollout_snapshot"):
        raise RolloutError(
            "rollout_snapshot is set in the inventory.", "Remove it there, and give it on the command line with -e."
        )
    snapshot = read_snapshot(path)
    inventory, names = set(action.task_vars["groups"]["all"]), known_names(NodeSettings)
    chosen = _chosen(action, snapshot["nodes"], inventory)
    # This task's host may be a GPU node, and what its own groups say must not reach the others.
    seen, carried = action.variables(names), action.variables_of(action.host, names)
    of_play = {name: value for name, value in seen.items() if value != carried.get(name)}
    common = {**action.variables_of("localhost", names), **of_play}
    for_all, hooks = stored(common, NodeSettings), {}
    for host, entry in snapshot["nodes"].items():
        given = {**action.variables_of(host, names), **of_play} if host in inventory else common
        entry["variables"] = {**entry["variables"], **(stored(given, NodeSettings) if host in inventory else for_all)}
        if (named := {key: given[key] for key in HOOKS if key in given}) and host in chosen:
            if repr(named) not in hooks:
                hooks[repr(named)] = read_hooks(run, action, named)
            hooks[repr(named)].add_to(entry)
        if host not in chosen:
            pool = {name: value for name, value in entry["variables"].items() if name in POOL_VARIABLES}
            snapshot.setdefault("others", {})[host] = pool
    snapshot["nodes"] = chosen
    variables = {**stored(snapshot["variables"], FleetSettings), **variables}
    snapshot["variables"] = {**snapshot["variables"], **stored(variables, FleetSettings), **_waivers(for_all)}
    run.store.snapshot.write(snapshot)
    return variables


def _chosen(action: Action, nodes: dict[str, SnapshotNode], inventory: set[str]) -> dict[str, SnapshotNode]:
    """The snapshot's nodes within rollout_hosts and --limit. Without an inventory, the snapshot's groups are used."""
    pattern, limit = action.play_variable("rollout_hosts"), action.task_vars.get("ansible_limit")
    allowed = set(nodes)
    if inventory & allowed:
        for given in filter(None, (pattern, limit)):
            allowed &= set(action.hosts_matching(given))
    elif pattern:
        allowed = {host for host, entry in nodes.items() if pattern in ("all", host, *entry["groups"])}
    if nodes and not allowed:
        raise RolloutError(
            "No node of the snapshot is within rollout_hosts and --limit.",
            "Give its inventory with -i, or set rollout_hosts to one of its groups or hosts.",
        )
    return {host: entry for host, entry in nodes.items() if host in allowed}


def _waivers(variables: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in variables.items() if name == "rollout_waivers"}
