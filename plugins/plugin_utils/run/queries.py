"""What playbooks and roles may ask about the run, through our lookups."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from ..ansible.command_line import partial_run
from ..ansible.output import NOBODY
from ..settings import FleetSettings, NodeSettings, read_settings
from .context import Run, with_full_kubeconfig

# --limit can leave localhost out, so any host may have to carry a step that runs on the controller.
_ANYONE = {"anyone": ["localhost", "all"]}
_NOT_FOR_TASKS = ("as_of", "windows", "gates")


def hosts_of_plays() -> dict[str, list[str]]:
    """The hosts of each play. Steps that concern the whole run are run on the first selected host."""
    run = Run.current()
    if run is None or run.state["error"]:
        names = ("selected", "awaited", "asking", "work", "rolling", "first", "before", "dispatcher", "after")
        return dict.fromkeys(names, NOBODY) | _ANYONE
    hosts, steps = run.hosts, run.store.cluster_steps.find()
    first = hosts["selected"][:1]
    found = {
        "selected": hosts["selected"],
        "awaited": hosts["awaited"],
        "asking": hosts["asking"],
        "work": hosts["work"],
        "rolling": hosts["rolling"],
        "first": first,
        "before": first if steps and steps["before"] else [],
        "dispatcher": first if hosts["rolling"] else [],
        "after": first if steps and steps["after"] else [],
    }
    return {name: hosts or NOBODY for name, hosts in found.items()} | _ANYONE


def settings_of(host: str, variables: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
    """A host's settings. Outside a run of our playbooks, as when a role is used alone, they come from `variables`."""
    if run := Run.current():
        given = {**run.state["variables"], **(run.store.variables[host].find() or {})}
    else:
        given = with_full_kubeconfig(variables())
    settings = {**vars(read_settings(FleetSettings, given)), **vars(read_settings(NodeSettings, given))}
    return {name: value for name, value in settings.items() if value is not None and name not in _NOT_FOR_TASKS}


def state_of_run() -> dict[str, Any]:
    run = Run.current()
    if run is None:
        raise partial_run("--start-at-task")
    state, settings = run.state, run.settings
    going, left = not state["error"], run.seconds_to_start()
    live = going and not settings.snapshot
    return {
        "playbook": state["playbook"],
        "kube_host": settings.kube_host,
        "reads_cluster": live,
        "reads_nodes": live and state["playbook"] != "cluster_audit",
        "needs_lease": going and settings.cluster and not state["dry_run"],
        "has_to_close": state["leased"] or run.store.roll.exists(),
        "seconds_left": None if left is None else max(0, math.ceil(left)),
    }
