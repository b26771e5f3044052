"""Checks that a run does only what its approved plan says."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, finding
from ...module_utils.node.components import CHANGE_ORDER, COMPONENTS
from ...module_utils.version import find_version
from ..fleet import Fleet, Node
from ..model.plan import MAINTENANCE, PACKAGE_ACTIONS, REPLACE, Conditions, NodePlan, Plan, end_versions
from ..model.steps import ClusterStep, Step
from ..settings import FleetSettings
from .steps import is_halfway

PLAN_AGAIN = "Run gpufleet.rollout.plan again and have the new plan approved."
_OF_COMPONENTS = (*PACKAGE_ACTIONS, "configure", "pin")


def relevant_state(node: Node) -> dict[str, Any]:
    facts = node.known
    files = facts["containerd"]["config_files"] if facts["containerd"] else []
    return {
        **{component: node.stack.get(component) for component in CHANGE_ORDER},
        "loaded driver": facts["driver"]["loaded"],
        "containerd config": " ".join(file["sha256"][:12] for file in files),
        "GPUs": f"{len(facts['gpus'])} x {'+'.join(node.gpu_ids)}",
        "system": node.system,
        "next kernel": facts["kernel"].get("held_back") or facts["kernel"]["next"],
    }


def check_usable(approved: Plan, fleet: Fleet) -> None:
    if approved["blockers"]:
        raise RolloutError(f"The plan is blocked: {approved['blockers'][0]['message']}", PLAN_AGAIN)
    if approved["cluster"] != (fleet.cluster["uid"] if fleet.cluster else None):
        raise RolloutError("The plan was made for another cluster.", "Check the kubeconfig, the context and the file.")
    steps = (item for entry in approved["nodes"].values() for item in entry["steps"])
    if unknown := {item["component"] for item in steps if item["action"] in _OF_COMPONENTS} - COMPONENTS.keys():
        raise RolloutError(
            f"The plan changes {', '.join(sorted(unknown))}, which this release of gpufleet.rollout does not know.",
            "Use the release that made the plan, or plan again with this one.",
        )


def approved_versions(approved: Plan | None) -> dict[str, dict[str, list[str]]] | None:
    if approved is None:
        return None
    versions: dict[str, dict[str, list[str]]] = {}
    for host, entry in approved["nodes"].items():
        for item in entry["steps"]:
            versions.setdefault(host, {}).setdefault(item["component"], []).append(item["to"] or "")
    return versions


def is_finished(node: Node, approved: NodePlan) -> bool:
    """Whether an earlier run of this plan has finished the node. Any remaining work belongs to a later plan."""
    journal, ends = node.known["journal"], end_versions(approved["steps"])
    moved = any(item["action"] in PACKAGE_ACTIONS and item["from"] != item["to"] for item in approved["steps"])
    arrived = all(_covers(version, node.stack.get(component)) for component, version in ends.items())
    names = [item["to"] for item in approved["steps"] if item["action"] == MAINTENANCE]
    is_maintained = all(name in node.known.get("maintenance", ()) for name in names)
    # A hook may have installed a kernel above the planned one, so only the old one shows that the reboot is missing.
    kernels = [item["from"] for item in approved["steps"] if item["action"] == "reboot" and item["from"] != item["to"]]
    running = node.known["kernel"]["running"]
    is_rebooted = not kernels or (running not in kernels and journal is not None and journal.get("booted") == running)
    is_closed = journal is not None and journal["state"] == "done" and not node.is_unfinished
    return bool(moved or names or kernels) and arrived and is_maintained and is_rebooted and is_closed


def staleness(node: Node, steps: list[Step], approved: NodePlan) -> Finding | None:
    """Why the steps that the node needs now are not the approved ones."""
    if not steps:
        return None
    if is_halfway(node.known) or node.is_unfinished:
        wanted = [item for item in steps if item["action"] in (*PACKAGE_ACTIONS, REPLACE)]
        extra = [item for item in wanted if not any(_same_target(item, planned) for planned in approved["steps"])]
    else:
        state = relevant_state(node)
        for name, old in approved["state"].items():
            # The Operator's toolkit is known by its DaemonSet, which an approved cluster step changes.
            if state.get(name, old) != old and not (name == "toolkit" and name in node.from_operator):
                return _stale(f"The node's {name} has changed since the plan was made, from {old} to {state[name]}.")
        extra = [item for item in steps if not any(_same_step(item, planned) for planned in approved["steps"])]
    if not extra:
        return None
    item = extra[0]
    return _stale(
        f"The node needs a step that the plan lacks: {item['action']} {item['component']} {item['to'] or ''}".strip()
        + "."
    )


def cluster_staleness(steps: list[ClusterStep], approved: Plan) -> Finding | None:
    """Reports a cluster step with a target or a value that the approved plan did not show.

    Doing less than the plan is allowed, since a run may be resumed or limited.
    """
    planned = [*approved["before"], *approved["after"]]
    ends = {(item["component"], item["to"]) for item in planned}
    shown = {line for item in planned for line in _additions(item)}
    for item in steps:
        # The `to` of a sharing step sums up its nodes, and its diff names each.
        if item["component"] != "sharing" and (item["component"], item["to"]) not in ends:
            return _stale(f"The cluster needs a step that the plan lacks: {item['component']} to {item['to']}.")
        if unseen := [line for line in _additions(item) if line not in shown]:
            return _stale(f"The cluster needs a change that the plan lacks: {unseen[0][1:200]}.")
    return None


def content_digest(content: bytes) -> str:
    """The digest of a hook or of Helm values. It is slow on purpose, since they may hold a short password."""
    return hashlib.scrypt(content, salt=b"gpufleet.rollout", n=1 << 14, r=8, p=1, dklen=16).hex()


def helm_values(fleet: Fleet) -> str | None:
    """A digest of the user's Helm values, chart and repository. None if the user gave none of them."""
    options = fleet.settings.operator_options
    given = {"values": fleet.helm_values, "chart": options.get("chart"), "repository": options.get("repository")}
    if not any(given.values()):
        return None
    # Keys can be sorted only once they are all text.
    return content_digest(json.dumps(json.loads(json.dumps(given, default=str)), sort_keys=True).encode())


def conditions(settings: FleetSettings) -> Conditions:
    windows = [window.text for window in settings.windows]
    return Conditions(windows=windows, gates={gate.name: gate.query for gate in settings.gates})


def changed_helm_values(fleet: Fleet, approved: Plan) -> Iterator[Finding]:
    if "helm_values" in approved and approved["helm_values"] != helm_values(fleet):
        yield _stale("The values, chart or repository in rollout_operator_options differ from those of the plan.")


def changed_hooks(fleet: Fleet, node: Node, approved: NodePlan) -> Iterator[Finding]:
    hooks = fleet.snapshot["nodes"][node.host].get("hooks", {})
    planned = approved.get("hooks", hooks)
    if hooks and "hooks" not in approved:
        message = (
            f"The plan was made by an earlier release of gpufleet.rollout, and has no digest of {' or '.join(hooks)}."
        )
        yield finding("hook-not-covered", "warning", "node", "", message, PLAN_AGAIN)
    for name in sorted(hooks.keys() | planned.keys()):
        if hooks.get(name) != planned.get(name):
            yield _stale(f"The tasks of {name} have changed since the plan was made.")


def _additions(item: ClusterStep) -> list[str]:
    return [line for line in item["diff"].splitlines() if line.startswith("+")]


def _stale(message: str) -> Finding:
    return finding("plan-stale", "error", "node", "", message, PLAN_AGAIN)


def _covers(planned: str | None, actual: str | None) -> bool:
    wanted, found = find_version(planned or ""), find_version(actual or "")
    return wanted.covers(found) if wanted and found else planned == actual


def _same_target(item: Step, planned: Step) -> bool:
    # Until the repositories have been asked, `item` itself names only a branch.
    either = _covers(planned["to"], item["to"]) or (
        item.get("unresolved", False) and _covers(item["to"], planned["to"])
    )
    # The kernel of a reboot is part of the node's state, and the name of a maintenance is a stored variable.
    return item["component"] == planned["component"] and (either or item["component"] == "node")


def _same_step(item: Step, planned: Step) -> bool:
    same_details = item.get("args") == planned.get("args") and item.get("diff") == planned.get("diff")
    return item["action"] == planned["action"] and _same_target(item, planned) and same_details
