"""Where Argo CD, Flux, Fleet or OLM deploys the Operator: what the user has to commit there. We never change it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import yaml

from ...module_utils.cluster.operator.facts import OperatorFacts, runs
from ...module_utils.cluster.operator.owners import NAMES
from ...module_utils.cluster.operator.settings import AUTO_UPGRADE, UPDATE_STRATEGY
from ...module_utils.cluster.operator.values import nested
from ...module_utils.findings import Finding, finding, is_blocking
from ..model.plan import Commit
from . import gates
from .chart_values import image_tag
from .context import FOLLOW_CHART, OPERATOR, Context, DesiredState
from .describe import chart_changes
from .holding import ON_DELETE, lacks_auto_upgrade
from .operator_steps import plan_operator
from .options import Options
from .request import OperatorPlan

COMMIT_NEEDED = "gpu-operator-commit-needed"
VALUES_FILE = "operator-values.yaml"


def plan_handover(context: Context, facts: OperatorFacts, versions: Mapping[str, str]) -> OperatorPlan:
    """`versions` are those that the Operator, and its driver and toolkit, are to have after the commit."""
    version, owner = versions[OPERATOR], NAMES[facts["managed_by"]]
    if context.options.values:
        gates.check_release(context, facts)
    if obstacles := _obstacles(context, facts, versions):
        for item in obstacles:
            context.add({**item, "severity": "warning"})
        context.add(commit_blocked(version, obstacles[0]))
        return OperatorPlan(context.findings)
    commit = Commit(
        owner=facts["managed_by"], version=version, values=nested(_settings(facts, versions, context.request.roll.pins))
    )
    where = "the ClusterPolicy's spec beforehand" if facts["managed_by"] == "olm" else "its values"
    values = f", with {json.dumps(commit['values'])} merged into {where} ({VALUES_FILE})" if commit["values"] else ""
    context.report(
        COMMIT_NEEDED,
        " ".join([f"The GPU Operator is deployed by {owner}.", *chart_changes(context, facts["version"], version)]),
        f"Once upgrade has prepared the nodes, commit version v{version}{values}. After the sync, run the same "
        "upgrade again" + (", which drains each node for its new pods." if commit["values"] else " to verify it."),
        severity="warning",
    )
    steps = plan_operator(context, DesiredState(pins=dict(versions), hold="driver"))
    return OperatorPlan(context.findings, [item.step for item in steps.before], commit=commit)


def commit_blocked(version: str, obstacle: Finding) -> Finding:
    cause = ": ".join(filter(None, (obstacle["subject"], obstacle["message"])))
    message = f"GPU Operator {version} must not be committed yet. {cause}"
    return finding(COMMIT_NEEDED, "warning", OPERATOR, "", message, obstacle["fix"])


def values_text(commit: Commit) -> str:
    return f"# For GPU Operator v{commit['version']}. Merge these into its values.\n{yaml.safe_dump(commit['values'])}"


def _obstacles(context: Context, facts: OperatorFacts, versions: Mapping[str, str]) -> list[Finding]:
    """The errors that forbid the commit. They must not block the work on the nodes, which may be what fixes them."""
    trial = Context(context.matrix, context.request, Options())
    version, toolkit = versions[OPERATOR], versions.get("toolkit")
    if version != facts["version"]:
        gates.check_kubernetes(trial, version)
        gates.check_driver_daemon_sets(trial, facts, version)
        gates.check_runtimes(trial, version, after_roll=True)
    if toolkit:
        gates.check_toolkit(trial, facts, version, toolkit)
        gates.check_toolkit_drop_in(trial, facts, toolkit, after_roll=True)
    return [item for item in trial.findings if is_blocking(item) and item["id"] not in context.request.waived]


def _settings(facts: OperatorFacts, versions: Mapping[str, str], pins: Mapping[str, str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    # Argo CD leaves no release that would show whether the values pin the toolkit, so there it is always given.
    shows_pins = facts["managed_by"] == "olm" or (facts["release"] is not None and facts["managed_by"] != "argocd")
    is_pinned = "toolkit.version" in facts["explicit"] or pins.get("toolkit", FOLLOW_CHART) != FOLLOW_CHART
    for component in ("driver", "toolkit") if is_pinned or not shows_pins else ("driver",):
        if component in versions:
            settings[f"{component}.version"] = image_tag(component, versions[component])
            # Under OLM a version counts only together with the rest of the image's name.
            if image := facts.get("images", {}).get(component):
                settings[f"{component}.repository"], _slash, settings[f"{component}.image"] = image.rpartition("/")
    is_new_version = versions[OPERATOR] != facts["version"]
    moves_toolkit = versions.get("toolkit") not in (None, facts["components"]["toolkit"])
    has_pods = runs(facts, "driver") or runs(facts, "toolkit")
    if facts["mode"] == "device_plugin" and has_pods and (is_new_version or moves_toolkit):
        settings[UPDATE_STRATEGY] = ON_DELETE
    if lacks_auto_upgrade(facts):
        settings[AUTO_UPGRADE] = True
    return settings
