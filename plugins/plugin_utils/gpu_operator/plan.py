"""Plans the cluster's half of a run. Pure: no I/O and no clock."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from ...module_utils.cluster.operator.names import Mode
from ...module_utils.phrases import some
from ..matrix import Matrix
from ..matrix.inputs import read_choice
from .context import OPERATOR, Context, DesiredState
from .deckhouse import plan_deckhouse, with_node_groups
from .handover import plan_handover
from .operator_steps import OperatorSteps, plan_operator, serves_before_roll
from .options import read_options
from .partitions import DesiredSharing, desired_sharing
from .request import OperatorPlan, OperatorRequest, SelectedNode
from .sharing_steps import SharingWork, await_sharing, plan_sharing

__all__ = ["OperatorPlan", "OperatorRequest", "SelectedNode", "plan_desired_state", "plan_gpu_operator", "read_mode"]


def read_mode(value: object) -> Mode | None:
    return cast(Mode, read_choice(value, ("device_plugin", "dra"), "mode")) if value else None


def plan_gpu_operator(matrix: Matrix, request: OperatorRequest) -> OperatorPlan:
    context = Context(matrix, request, read_options(request.options))
    facts, charts = context.facts, [*request.versions_before, *request.versions_after]
    if facts and request.roll.commit:
        return plan_handover(context, facts, request.roll.commit)
    desired = DesiredState(charts[-1] if charts else request.version, read_mode(request.mode))
    if request.roll.begins:
        desired = replace(desired, pins=dict(request.roll.pins), hold="change")
    wanted = desired_sharing(context)
    if facts and facts["deckhouse"]:
        work = SharingWork(with_node_groups(context, facts["deckhouse"], desired, wanted))
        if (desired.mode or facts["mode"]) == "device_plugin":
            work.confirm = await_sharing(context, wanted, "mixed")
    else:
        work = _sharing(context, desired, wanted)
    is_asked = bool(work.desired.args() or work.relabel or work.node_steps or request.roll.ends)
    steps = plan_desired_state(context, replace(work.desired, host_managed=_host_managed(context)), is_asked)
    plan = OperatorPlan(context.findings, [item.step for item in steps.before], [item.step for item in steps.after])
    plan.sharing = {name: item.sharing.in_words() for name, item in wanted.items()}
    is_early = serves_before_roll(context, desired.mode)
    if work.relabel:
        (plan.before if is_early else plan.after).append(work.relabel)
    if work.confirm:
        plan.after.append(work.confirm)
    if is_early:
        plan.node_steps = work.node_steps
    elif work.node_steps:
        message = f"The MIG layout of {some(work.node_steps)} needs the Operator, which is ready only after the roll."
        context.report("mig-waits-for-operator", message, "Run again afterwards.", severity="warning", component="mig")
    return plan


def plan_desired_state(context: Context, desired: DesiredState, is_asked: bool) -> OperatorSteps:
    """The steps of the gpu_operator module, for a playbook's plan and for the module alone."""
    facts = context.facts
    if not (is_asked or context.options.ask_for_work):
        if facts and facts["moving_to"]:
            message = f"A change to {facts['moving_to']} mode was interrupted, and GPUs may not be served."
            fix = f"Run with rollout_mode: {facts['moving_to']} to finish it, or with {facts['mode']} to undo it."
            context.report("mode-change-unfinished", message, fix, component="mode")
        return OperatorSteps()
    problems = [item["message"] for item in context.request.cluster["problems"] if item["component"] == OPERATOR]
    if problems:
        context.report("gpu-operator-unreadable", problems[0], "Nothing is changed until the Operator can be read.")
        return OperatorSteps()
    if facts and facts["deckhouse"]:
        return plan_deckhouse(context, facts, facts["deckhouse"], desired)
    return plan_operator(context, desired)


def _sharing(context: Context, desired: DesiredState, wanted: dict[str, DesiredSharing]) -> SharingWork:
    facts = context.facts
    if (desired.mode or (facts and (facts["moving_to"] or facts["mode"]))) != "dra":
        return plan_sharing(context, desired, wanted)
    for name, item in wanted.items():
        if item.sharing.mode != "exclusive":
            message = f"{item.sharing} needs the device plugin, and the cluster is to be in DRA mode."
            fix = "Remove rollout_sharing: under DRA, each claim says what it needs."
            context.report("sharing-needs-device-plugin", message, fix, name, component="sharing")
    return SharingWork(desired)


def _host_managed(context: Context) -> dict[str, list[str]] | None:
    """The nodes with their own driver or toolkit.

    A component that the chart has off is left out, to keep the stored steps small.
    """
    facts, found = context.facts, {}
    for component in ("driver", "toolkit"):
        if facts and facts["settings"].get(f"{component}.enabled") is False:
            continue
        names = [name for name, node in context.request.nodes.items() if _has_own(node, component, facts is None)]
        if names:
            found[component] = names
    return found or None


def _has_own(node: SelectedNode, component: str, is_first_install: bool) -> bool:
    """Whether the host provides the component.

    If the Operator runs already, only one that is installed now counts: the roll that would install it can still fail.
    """
    if not (node.host_driver if component == "driver" else node.host_toolkit):
        return False
    owner = node.facts and (node.facts["driver"] if component == "driver" else node.facts["toolkit"])["owner"]
    return is_first_install or owner not in ("operator", "none")
