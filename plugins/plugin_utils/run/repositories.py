"""Which nodes have to ask their repositories, for what, and the step that does so."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils.errors import RolloutError
from ..ansible.action import Action
from ..fleet import Fleet, Node
from ..model.plan import PACKAGE_ACTIONS, NodePlan
from ..plan.newer_versions import offer_group
from ..plan.route import managed_components
from ..plan.steps import keeps_precompiled
from ..settings.targets import is_latest
from .context import Run
from .model import Question


def questions_for(fleet: Fleet, draft: Mapping[str, NodePlan], is_dry: bool) -> dict[str, Question]:
    """By host, what to look up in its repositories.

    To report newer versions, a plan also asks one node of each class about the components that need no change.
    """
    ours = {
        host: managed_components(fleet, fleet.nodes[host])
        for host, entry in draft.items()
        if entry["status"] == "current" or (entry["steps"] and fleet.nodes[host].facts)
    }
    questions = {host: _question(fleet.nodes[host], draft[host], components) for host, components in ours.items()}
    covered = {
        offer_group(fleet.nodes[host], name) for host, question in questions.items() for name in question["needed"]
    }
    for host, components in ours.items() if is_dry else ():
        for name in components:
            if (key := offer_group(fleet.nodes[host], name)) not in covered:
                covered.add(key)
                questions[host]["others"].append(name)
    return {host: question for host, question in questions.items() if question["needed"] or question["others"]}


def _question(node: Node, entry: NodePlan, components: tuple[str, ...]) -> Question:
    steps = {item["component"]: item for item in entry["steps"] if item["action"] in PACKAGE_ACTIONS}
    latest = (name for name in components if is_latest(getattr(node.settings, name)))
    flavor = (
        steps["driver"].get("args", {}).get("flavor") if "driver" in steps else node.known["driver"]["on_disk_flavor"]
    )
    return Question(
        needed=sorted({*steps, *latest}),
        others=[],
        driver_flavor=flavor,
        containerd_version=steps["containerd"]["to"] if "containerd" in steps else None,
    )


def ask_repositories(run: Run, action: Action) -> dict[str, Any]:
    host, question = action.host, run.store.questions[action.host].read()
    settings, entry = run.node_settings(host), run.store.observed[host].read()
    # The flavour of precompiled modules depends on the branch, which is chosen from the answer.
    is_precompiled = entry["facts"] and keeps_precompiled(entry["facts"]["driver"], settings)
    args = {
        "components": [*question["needed"], *question["others"]],
        "driver_flavor": "auto" if is_precompiled else question["driver_flavor"],
        "containerd_version": question["containerd_version"],
        "repositories": settings.repositories,
        "package_names": settings.package_names,
        "driver_source": settings.driver_source,
        "kernel_modules": settings.driver_modules,
    }
    try:
        offers = _offers(action, args, question["needed"])
        entry["offers"] = {name: offers[name] for name in question["needed"]} or None
        entry["other_offers"] = {name: offers[name] for name in question["others"] if name in offers}
    except (AnsibleConnectionFailure, RolloutError) as error:
        action.forget_connection()
        entry["facts"], entry["error"] = None, f"The node's package repositories could not be queried: {error}"
    run.store.answered[host].write(entry)
    return {}


def _offers(action: Action, args: dict[str, Any], needed: list[str]) -> Any:
    """Queries the repositories. A failure only warns if it concerns no `needed` component."""
    try:
        return action.call("package_info", {name: value for name, value in args.items() if value is not None})["offers"]
    except RolloutError as error:
        if args["components"] == needed:
            raise
        action.warn(f"{action.host}: the check for newer versions failed. {error}")
    return _offers(action, {**args, "components": needed}, needed) if needed else {}
