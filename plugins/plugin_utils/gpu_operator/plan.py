"""Plans the cluster's half of a run. Pure: no I/O and no clock."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from ...module_utils.cluster.operator.names import Mode
from ...module_utils.phrases import some
from ..matrix import Matrix
from ..matrix.inputs import read_choice
from .context import OPERATOR, Context, Wish
from .deckhouse import plan_deckhouse, with_node_groups
from .handover import plan_handover
from .operator_steps import OperatorSteps, plan_operator, serves_before_roll
from .options import read_options
from .partitions import Wanted, wanted_sharing
from .request import StackNode, StackPlan, StackRequest
from .sharing_steps import SharingWork, await_sharing, plan_sharing

__all__ = ["StackNode", "StackPlan", "StackRequest", "plan_stack", "plan_wish", "read_mode"]


def read_mode(value: object) -> Mode | None:
    return cast(Mode, read_choice(value, ("device_plugin", "dra"), "mode")) if value else None


def plan_stack(matrix: Matrix, request: StackRequest) -> StackPlan:
    context = Context(matrix, request, read_options(request.options))
    facts, hops = context.facts, [*request.hops_before, *request.hops_after]
    if facts and request.roll.commit:
        return plan_handover(context, facts, request.roll.commit)
    wish = Wish(hops[-1] if hops else request.version, read_mode(request.mode))
    if request.roll.begins:
        wish = replace(wish, pins=dict(request.roll.pins), hold="change")
    wanted = wanted_sharing(context)
    if facts and facts["deckhouse"]:
        work = SharingWork(with_node_groups(context, facts["deckhouse"], wish, wanted))
        if (wish.mode or facts["mode"]) == "device_plugin":
            work.confirm = await_sharing(context, wanted, "mixed")
    else:
        work = _sharing(context, wish, wanted)
    is_asked = bool(work.wish.args() or work.relabel or work.node_steps or request.roll.ends)
    steps = plan_wish(context, replace(work.wish, host_managed=_host_managed(context)), is_asked)
    plan = StackPlan(context.findings, [item.step for item in steps.before], [item.step for item in steps.after])
    plan.sharing = {name: item.sharing.in_words() for name, item in wanted.items()}
    is_early = serves_before_roll(context, wish.mode)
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


def plan_wish(context: Context, wish: Wish, is_asked: bool) -> OperatorSteps:
    """The steps of the gpu_operator module, for a playbook's plan and for the module alone."""
    facts = context.facts
    if not (is_asked or context.options.ask_for_work):
        if facts and facts["moving_to"]:
            message = f"A change to {facts['moving_to']} mode was interrupted, and GPUs may not be served."
            fix = f"Run with rollout_mode: {facts['moving_to']} to finish it, or {facts['mode']} to go back."
            context.report("mode-change-unfinished", message, fix, component="mode")
        return OperatorSteps()
    problems = [item["message"] for item in context.request.cluster["problems"] if item["component"] == OPERATOR]
    if problems:
        context.report("gpu-operator-unreadable", problems[0], "Nothing is changed until the Operator can be read.")
        return OperatorSteps()
    if facts and facts["deckhouse"]:
        return plan_deckhouse(context, facts, facts["deckhouse"], wish)
    return plan_operator(context, wish)


def _sharing(context: Context, wish: Wish, wanted: dict[str, Wanted]) -> SharingWork:
    facts = context.facts
    if (wish.mode or (facts and (facts["moving_to"] or facts["mode"]))) != "dra":
        return plan_sharing(context, wish, wanted)
    for name, item in wanted.items():
        if item.sharing.mode != "exclusive":
            message = f"{item.sharing} needs the device plugin, and the cluster is to be in DRA mode."
            fix = "Remove rollout_sharing: under DRA, each claim says what it needs."
            context.report("sharing-needs-device-plugin", message, fix, name, component="sharing")
    return SharingWork(wish)


def _host_managed(context: Context) -> dict[str, list[str]] | None:
    """Only where the chart's could be switched off, since this lists nodes and is stored with each step."""
    facts, found = context.facts, {}
    for component in ("driver", "toolkit"):
        if facts and facts["settings"].get(f"{component}.enabled") is False:
            continue
        names = [name for name, node in context.request.nodes.items() if _has_own(node, component, facts is None)]
        if names:
            found[component] = names
    return found or None


def _has_own(node: StackNode, component: str, is_first_install: bool) -> bool:
    """A running chart gives way only to what is there now: the roll that would install it can still fail."""
    if not (node.host_driver if component == "driver" else node.host_toolkit):
        return False
    owner = node.facts and (node.facts["driver"] if component == "driver" else node.facts["toolkit"])["owner"]
    return is_first_install or owner not in ("operator", "none")
