"""On Deckhouse, sharing and mode become the platform's own objects, and it does the rest."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.cluster.operator.change import Change
from ...module_utils.cluster.operator.deckhouse import holds
from ...module_utils.cluster.operator.facts import DeckhouseFacts, OperatorFacts
from ...module_utils.cluster.operator.names import NODE_GROUP_LABEL
from ...module_utils.phrases import some
from . import gates
from .context import Context, DesiredState, diff_lines
from .operator_steps import OperatorSteps, PlannedChange
from .partitions import DesiredSharing

_MAX_PARTITIONS = 100
_NAMED_LAYOUT = re.compile(r"all-balanced|all-[0-9]g\.[0-9]{1,2}gb(\.me)?")


def _gpu_spec(item: DesiredSharing) -> dict[str, Any]:
    sharing = item.sharing
    if sharing.mode == "exclusive":
        return {"sharing": "Exclusive"}
    if sharing.mode == "time_slicing":
        return {"sharing": "TimeSlicing", "timeSlicing": {"partitionCount": sharing.replicas}}
    if _NAMED_LAYOUT.fullmatch(sharing.mig_config):
        return {"sharing": "MIG", "mig": {"partedConfig": sharing.mig_config}}
    custom = [
        {"index": index, "slices": [{"profile": profile, "count": count} for profile, count in instances.items()]}
        for index, instances in enumerate(item.partition)
        if instances
    ]
    return {"sharing": "MIG", "mig": {"partedConfig": "custom", "customConfigs": custom}}


def with_node_groups(
    context: Context, platform: DeckhouseFacts, desired: DesiredState, wanted: Mapping[str, DesiredSharing]
) -> DesiredState:
    by_group = defaultdict(list)
    for name, node in context.gpu_nodes.items():
        by_group[node["labels"].get(NODE_GROUP_LABEL, "")].append(name)
    groups = {}
    for group, names in by_group.items():
        asking = [name for name in names if name in wanted]
        if not asking:
            continue
        if group not in platform["node_groups"]:
            message = f"Deckhouse configures GPU sharing per NodeGroup, and no NodeGroup contains {some(asking)}."
            context.report(
                "deckhouse-no-node-group", message, "Add those nodes to a NodeGroup.", asking[0], component="sharing"
            )
        elif problem := _group_problem(platform["node_groups"][group], names, asking, wanted):
            context.report(*problem, f"NodeGroup/{group}", component="sharing")
        else:
            groups[group] = _gpu_spec(wanted[asking[0]])
    return replace(desired, node_groups=groups)


def _group_problem(
    present: Mapping[str, Any], names: list[str], asking: list[str], wanted: Mapping[str, DesiredSharing]
) -> tuple[str, str, str] | None:
    first = wanted[asking[0]]
    spec = _gpu_spec(first)
    if other := next((name for name in asking if _gpu_spec(wanted[name]) != spec), None):
        message = (
            f"All nodes of a NodeGroup share GPUs alike, but {asking[0]} wants {first.sharing} and {other} "
            f"{wanted[other].sharing}."
        )
        return "deckhouse-nodes-disagree", message, "Make the inventory's groups match the NodeGroups."
    if first.sharing.replicas > _MAX_PARTITIONS or any(wanted[name].sharing.strategy == "single" for name in asking):
        message = f"Deckhouse takes at most {_MAX_PARTITIONS} replicas, and always uses the mixed MIG strategy."
        return "deckhouse-sharing-unsupported", message, "Change rollout_sharing."
    if (others := [name for name in names if name not in wanted]) and not holds(present, spec):
        message = f"The new sharing would also apply to {some(others)}, for which this run sets no rollout_sharing."
        return "deckhouse-group-partly-selected", message, "Select the whole NodeGroup, with one rollout_sharing."
    return None


def plan_deckhouse(
    context: Context, facts: OperatorFacts, platform: DeckhouseFacts, desired: DesiredState
) -> OperatorSteps:
    if desired.version or context.options.ask_for_work:
        message = "Deckhouse runs its own device plugin and monitoring, so no GPU Operator is installed."
        context.report(
            "deckhouse-has-no-operator",
            message,
            "Remove rollout_operator and rollout_operator_options.",
            severity="warning",
        )
    mode, present = desired.mode or facts["mode"], platform["node_groups"]
    change = Change(facts["namespace"], "", None, mode)
    change.node_groups = {
        name: gpu for name, gpu in (desired.node_groups or {}).items() if not holds(present.get(name), gpu)
    }
    if desired.mode and (mode != facts["mode"] or not platform["module_enabled"]):
        change.deckhouse_dra = mode == "dra"
    if not change.has_work:
        return OperatorSteps()
    if mode != facts["mode"]:
        gates.check_workloads(context, facts, mode)
        if mode == "dra":
            gates.check_dra(context, None, None, after_roll=True)
    for name, gpu in change.node_groups.items():
        if "MIG" in (gpu.get("sharing"), present.get(name, {}).get("sharing")):
            message = "Deckhouse drains and repartitions these nodes itself, regardless of rollout_max_unavailable."
            fix = "Run this in a maintenance window."
            context.report("deckhouse-drains-for-mig", message, fix, f"NodeGroup/{name}", "warning", "mig")
    before: dict[str, object] = {f"NodeGroup/{name} spec.gpu": present.get(name) or None for name in change.node_groups}
    after: dict[str, object] = {f"NodeGroup/{name} spec.gpu": gpu for name, gpu in change.node_groups.items()}
    if change.deckhouse_dra is not None:
        key = "ModuleConfig/gpu spec.settings.dra.enabled"
        before[key], after[key] = platform["dra"] if platform["module_enabled"] else None, change.deckhouse_dra
    planned = PlannedChange(
        change,
        {
            "component": "deckhouse",
            "from": facts["mode"],
            "to": mode,
            "reason": "Write the sharing and the mode to Deckhouse's objects. The platform applies them.",
            "diff": diff_lines(before, after),
            "args": DesiredState(mode=desired.mode, node_groups=change.node_groups).args(),
        },
    )
    # After the roll, so that the platform's drains do not run into ours.
    return OperatorSteps(after=[planned])
