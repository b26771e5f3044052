"""From the sharing that nodes should have to what the chart needs, and what each node does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ...module_utils.cluster.facts import ClusterNode
from ...module_utils.cluster.operator.facts import OperatorFacts, blank_facts
from ...module_utils.cluster.operator.gpu_nodes import wants_plugin
from ...module_utils.cluster.operator.names import (
    DEFAULT_MIG_CONFIG_MAP,
    MIG_CONFIG_LABEL,
    MIG_CONFIG_MAP,
    MIG_OFF,
    MIG_STATE_LABEL,
    NAME_PREFIX,
    PLUGIN_CONFIG_LABEL,
)
from ...module_utils.cluster.operator.settings import GENERATES_MIG_CONFIGS
from ...module_utils.cluster.operator.sharing import earlier_sharing
from ...module_utils.cluster.operator.workloads import is_gpu_resource
from ...module_utils.phrases import some
from ...module_utils.version import find_version
from ..model.steps import ClusterStep, SharingEntry, Step
from .chart_values import effective, users_value
from .context import Context, DesiredState, diff_lines
from .mig import Entry, allocatable, entry_for, mig_models, named_layouts, needs_mixed
from .partitions import DesiredSharing


@dataclass
class SharingWork:
    desired: DesiredState
    relabel: ClusterStep | None = None  # for the nodes that need no drain
    confirm: ClusterStep | None = None  # for those that have their labels, and offer something else
    node_steps: dict[str, Step] = field(default_factory=dict)


def plan_sharing(context: Context, desired: DesiredState, wanted: Mapping[str, DesiredSharing]) -> SharingWork:
    facts = context.facts or blank_facts("")
    present = effective(context, facts, {}, "mig.strategy", "single")
    strategy = _strategy(context, wanted, present)
    has_default = facts["has_default_plugin_config"] or users_value(context, "devicePlugin.config.default")
    work, relabelled, unserved, plugin_configs = SharingWork(desired), {}, {}, {}
    for name, item in wanted.items():
        node = context.gpu_nodes[name]
        # Without the label the plugin takes its default config, and where there is none it shares nothing.
        plugin = item.sharing.plugin_config if item.sharing.replicas > 1 or has_default else ""
        if plugin:
            plugin_configs[plugin] = item.sharing.plugin_config_text()
        amounts = _amounts(item, strategy)
        entry: SharingEntry = {"name": name, "plugin_config": plugin, "allocatable": amounts}
        if _repartitions(node, item, amounts):
            work.node_steps[name] = _node_step(context, facts, node, item, entry)
        elif node["labels"].get(PLUGIN_CONFIG_LABEL, "") != plugin or (plugin and facts["mode"] == "dra"):
            relabelled[name] = entry
        elif strategy == present and context.facts and facts["mode"] == "device_plugin" and _is_unserved(node, amounts):
            _note_shortfall(context, node, item, amounts)
            unserved[name] = amounts
    work.confirm = _confirm_step(unserved, wanted) if unserved else None
    work.relabel = _relabel_step(context, relabelled, wanted) if relabelled else None
    work.desired = replace(
        desired,
        mig_strategy=strategy if strategy != present else None,
        plugin_configs=plugin_configs,
        mig_configs=_mig_configs(context, facts, wanted),
    )
    return work


def await_sharing(context: Context, wanted: Mapping[str, DesiredSharing], strategy: str) -> ClusterStep | None:
    """The wait for a platform that applies the sharing itself."""
    amounts = {name: _amounts(item, strategy) for name, item in wanted.items()}
    unserved = {name: item for name, item in amounts.items() if _is_unserved(context.gpu_nodes[name], item)}
    return _confirm_step(unserved, wanted) if unserved else None


def _amounts(item: DesiredSharing, strategy: str) -> dict[str, int]:
    return {key: count * item.sharing.replicas for key, count in allocatable(item.partition, strategy).items()}


def _mig_configs(
    context: Context, facts: OperatorFacts, wanted: Mapping[str, DesiredSharing]
) -> dict[str, list[Entry]]:
    """The layouts that the Operator's own list lacks, or may lack."""
    configs = {item.sharing.mig_config: item.sharing.layout for item in wanted.values() if item.sharing.layout}
    profiled = [item for item in wanted.values() if item.sharing.mode == "mig" and not item.sharing.layout]
    if profiled and facts["settings"].get("migManager.config.name") in (None, DEFAULT_MIG_CONFIG_MAP, MIG_CONFIG_MAP):
        named = named_layouts(mig_models(context.options.mig_gpus))
        listed, version = facts["mig_configs"], find_version(facts["version"] or "")
        if listed is None:
            # An earlier Operator has a fixed list. One that was not read may lack any profile.
            listed = {} if version and version.parts < GENERATES_MIG_CONFIGS else named_layouts(mig_models())
        for item in profiled:
            if not _produces(listed.get(name := item.sharing.mig_config, []), item):
                configs[name] = named[name]
    return configs


def _produces(layout: list[Entry], item: DesiredSharing) -> bool:
    """Whether the layout cuts the node's GPUs as wanted."""
    entries = (entry_for(layout, index, gpu["device_id"]) or {} for index, gpu in enumerate(item.gpus))
    return tuple(entry.get("mig-devices") for entry in entries) == item.partition


def _strategy(context: Context, wanted: Mapping[str, DesiredSharing], present: str) -> str:
    """Chooses the MIG strategy. There is one for the whole cluster, and it overrides a node's device plugin config."""
    partitioned = {name: item for name, item in wanted.items() if item.sharing.mode == "mig"}
    if not partitioned:
        return present
    asked = {item.sharing.strategy for item in partitioned.values()} | {users_value(context, "mig.strategy")}
    named = sorted(str(strategy) for strategy in asked if strategy)
    mixed = [name for name, item in partitioned.items() if needs_mixed(item.partition)]
    if len(named) > 1 or "none" in named or (mixed and named == ["single"]):
        need = f", and the layout of {some(mixed)} needs mixed" if mixed else ""
        message = f"A cluster has one MIG strategy. The inventory asks for {' and '.join(named)}{need}."
        context.report(
            "mig-strategy-conflict", message, "Use strategy: mixed in every rollout_sharing.", component="mig"
        )
        return present
    strategy = named[0] if named else "mixed" if mixed or present == "mixed" else "single"
    renamed = [
        name
        for name, node in context.gpu_nodes.items()
        if _layout_of(node) not in (MIG_OFF, None)
        and (name not in wanted or wanted[name].sharing.mig_config == _layout_of(node))
    ]
    if strategy != present and renamed:
        context.report(
            "mig-strategy-renames-resources",
            f"The MIG strategy changes from {present} to {strategy} for the whole cluster, which renames the "
            f"resources of {some(renamed)}.",
            f"Adapt the workloads there, and set strategy: {strategy} in rollout_sharing.",
            severity="warning" if named else "error",
            component="mig",
        )
    return strategy


def _layout_of(node: ClusterNode) -> str | None:
    return node["labels"].get(MIG_CONFIG_LABEL)


def _offered(resources: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in resources.items() if count and is_gpu_resource(name)}


def _repartitions(node: ClusterNode, item: DesiredSharing, amounts: Mapping[str, int]) -> bool:
    label, state = _layout_of(node), node["labels"].get(MIG_STATE_LABEL)
    for gpu, instances in zip(item.gpus, item.partition, strict=True):
        present, wanted = Counter(instance["profile"] for instance in gpu["mig_instances"]), Counter(instances or {})
        if gpu["mig_mode"] is not None and (present != wanted or (gpu["mig_mode"] == "enabled") != bool(instances)):
            return True
    # A run that was cut short after the change has yet to uncordon the node, with its new resources.
    earlier = _offered(node["cordon"]["allocatable"]) if node["cordon"] else {}
    if label and earlier and earlier != amounts and state != "failed":
        return True
    if item.sharing.mode == "mig":
        return label != item.sharing.mig_config or state != "success"
    return label not in (MIG_OFF, None)


def _describe(node: ClusterNode) -> str:
    plugin = node["labels"].get(PLUGIN_CONFIG_LABEL)
    if _layout_of(node) not in (MIG_OFF, None):
        return f"MIG {_layout_of(node)}"
    return plugin.removeprefix(NAME_PREFIX).replace("slicing-", "slicing x") if plugin else "exclusive"


def _node_step(
    context: Context, facts: OperatorFacts, node: ClusterNode, item: DesiredSharing, entry: SharingEntry
) -> Step:
    name = node["name"]
    is_off = effective(context, facts, {}, "migManager.enabled") is False
    if is_off or node["labels"].get("nvidia.com/gpu.deploy.mig-manager") == "false":
        message = "The Operator's MIG manager is switched off, so nothing would apply the layout."
        fix = (
            "Set migManager.enabled under values in rollout_operator_options, and remove the node's "
            "gpu.deploy.mig-manager=false label."
        )
        context.report("mig-manager-off", message, fix, name, component="mig")
    plugin_config, mig_config = earlier_sharing(node["labels"])
    restore: SharingEntry = {"name": name, "plugin_config": plugin_config, "mig_config": mig_config}
    return {
        "component": "mig",
        "action": "partition",
        "from": _describe(node),
        "to": str(item.sharing),
        "reason": "Partitioning a GPU ends all work on it. The node reboots if MIG mode changes no other way.",
        "args": {
            "nodes": [{**entry, "mig_config": item.sharing.mig_config}],
            "restore": [restore],
            "refresh_cdi": context.request.nodes[name].host_toolkit,
        },
    }


def _is_unserved(node: ClusterNode, amounts: Mapping[str, int]) -> bool:
    return _offered(node["allocatable"]) != amounts and node["ready"] and wants_plugin(node["labels"], "device_plugin")


def _note_shortfall(context: Context, node: ClusterNode, item: DesiredSharing, amounts: Mapping[str, int]) -> None:
    context.report(
        "sharing-not-served",
        f"The node is set to {item.sharing} and should offer {dict(amounts)}, but offers "
        f"{_offered(node['allocatable'])}. The run fails at its end unless that changes.",
        "See its device plugin's log: a GPU may be unhealthy.",
        node["name"],
        "warning",
        "sharing",
    )


def _confirm_step(amounts: Mapping[str, dict[str, int]], wanted: Mapping[str, DesiredSharing]) -> ClusterStep:
    """The step that waits for the expected resources. It comes last, since an upgrade may be what fixes them."""
    sharing = ", ".join(sorted({str(wanted[name].sharing) for name in amounts}))
    return {
        "component": "sharing",
        "from": sharing,
        "to": sharing,
        "reason": f"Wait for the resources that rollout_sharing implies on {some(list(amounts))}.",
        "diff": "",
        "args": {"nodes": [{"name": name, "allocatable": item} for name, item in amounts.items()]},
    }


def _relabel_step(
    context: Context, entries: Mapping[str, SharingEntry], wanted: Mapping[str, DesiredSharing]
) -> ClusterStep:
    nodes = [context.gpu_nodes[name] for name in entries]
    if busy := [node["name"] for node in nodes if node["gpu_pods"]]:
        context.report(
            "sharing-changes-under-pods",
            f"GPU pods keep running on {some(busy)} while the sharing changes. Until they end, new pods can land on "
            "the GPUs that they use.",
            "Where that matters, restart those pods afterwards.",
            severity="warning",
            component="sharing",
        )
    before = {node["name"]: _describe(node) for node in nodes}
    after = {name: str(wanted[name].sharing) for name in entries}
    return {
        "component": "sharing",
        "from": ", ".join(sorted(set(before.values()))),
        "to": ", ".join(sorted(set(after.values()))),
        "reason": f"Point {some(list(entries))} at another device plugin config. No node is drained.",
        "diff": diff_lines(before, after),
        "args": {"nodes": list(entries.values())},
    }
