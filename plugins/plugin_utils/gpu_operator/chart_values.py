"""The Helm values that we set. Each function returns only what differs from the release."""

from __future__ import annotations

from typing import Any

import yaml

from ...module_utils.cluster.operator.facts import OperatorFacts
from ...module_utils.cluster.operator.gpu_nodes import opts_out
from ...module_utils.cluster.operator.names import (
    DEFAULT_MIG_CONFIG_MAP,
    DEPLOY_LABELS,
    MIG_CONFIG_LABEL,
    MIG_CONFIG_MAP,
    MIG_FILE,
    PLUGIN_CONFIG_MAP,
)
from ...module_utils.cluster.operator.values import lookup
from ...module_utils.phrases import some
from ...module_utils.version import find_version
from ..matrix import choose_target
from .context import FOLLOW_CHART, Context, DesiredState
from .mig import mig_models, named_layouts
from .sharing import EXCLUSIVE

Settings = dict[str, Any]

_MONITOR_LABELS = "dcgmExporter.serviceMonitor.additionalLabels"
PLUGIN_DEFAULT = "devicePlugin.config.default"
MIG_DATA = "migManager.config.data"


def users_value(context: Context, key: str) -> Any:
    return lookup(context.options.values, key)


def effective(context: Context, facts: OperatorFacts, ours: Settings, key: str, default: Any = None) -> Any:
    found = (ours.get(key), users_value(context, key), facts["settings"].get(key))
    return next((value for value in found if value is not None), default)


def dependants_of(context: Context, desired: DesiredState, component: str) -> list[str]:
    """The nodes that may depend on the chart's driver or toolkit."""
    own = set((desired.host_managed or {}).get(component, ()))
    nodes = context.gpu_nodes.items()
    return sorted(name for name, node in nodes if name not in own and not opts_out(node["labels"], component))


def owner_settings(context: Context, facts: OperatorFacts, desired: DesiredState, component: str) -> Settings:
    """Switches the driver or the toolkit off in the chart, or gives its version. None takes a pin out."""
    key = f"{component}.enabled"
    is_installed = facts["version"] is not None
    was_on = facts["settings"].get(key, True)
    user_value, asked = users_value(context, key), getattr(context.options, component)
    own = set((desired.host_managed or {}).get(component, ()))
    dependants = dependants_of(context, desired, component)
    # The NRI plugin is part of the toolkit's container.
    is_free = not (component == "toolkit" and effective(context, facts, {}, "cdi.nriPluginEnabled"))
    if user_value is not None or asked != "auto":
        on = bool(user_value) if user_value is not None else asked == "chart"
    elif is_installed:
        on = was_on and not (own and is_free and not dependants)
    else:
        on = not (own and is_free and own.issuperset(context.request.nodes))
    if is_installed and was_on and not on and dependants:
        context.report(
            f"gpu-operator-{component}-still-needed",
            f"The chart's {component} cannot be switched off: {some(dependants)} may depend on it.",
            f"Give those nodes a {component} of their own and select them for the run, or label them "
            f"{DEPLOY_LABELS[component]}=false.",
            component=component,
        )
    elif on and own and user_value is None and asked == "auto":
        context.report(
            f"gpu-operator-{component}-kept",
            f"Some nodes have their own {component}, but the chart's {component} stays on for "
            f"{some(dependants) or 'NRI'}.",
            f"Label the nodes that have their own {component} with {DEPLOY_LABELS[component]}=false, or run on all "
            "GPU nodes.",
            severity="warning",
            component=component,
        )
    settings: Settings = {key: on} if user_value is None and (on != was_on or not is_installed) else {}
    return {**settings, **_pin(context, facts, desired, component, was_on and is_installed)} if on else settings


def image_tag(component: str, version: str) -> str:
    return f"v{version}" if component == "toolkit" else version


def _pin(context: Context, facts: OperatorFacts, desired: DesiredState, component: str, is_running: bool) -> Settings:
    """The driver is always pinned. The toolkit follows the chart, whose device plugin it has to serve."""
    key = f"{component}.version"
    present = facts["settings"].get(key) if is_running else None
    asked, planned = getattr(context.options, f"{component}_version"), (desired.pins or {}).get(component)
    if planned == FOLLOW_CHART:
        return {key: None} if key in (*facts["explicit"], *facts["patched"]) else {}
    if users_value(context, key) is not None:
        return {}
    if planned:
        return {} if present == image_tag(component, planned) else {key: image_tag(component, planned)}
    if asked is None and (component == "toolkit" or (is_running and present is None)):
        return {}
    wanted, running = find_version(asked or ""), find_version(str(present))
    if present and (wanted is None or (running and wanted.covers(running))):
        return {} if key in facts["explicit"] else {key: present}
    if wanted is None or len(wanted.parts) < 3:
        # Never the chart's default: that changes with the chart, and may be a branch that the site has not tried.
        choice = choose_target(context.matrix, component, asked or "auto", {}, context.request.as_of)
        asked = str(choice.floor or choice.version)
    for item in context.check({component: asked}):
        if item["severity"] == "error":
            context.add(item)
    return {key: image_tag(component, asked)}


def monitoring_settings(context: Context, facts: OperatorFacts) -> Settings:
    keys = ["dcgmExporter.enabled"]
    if "ServiceMonitor" in context.request.cluster["prometheus"]:
        keys.append("dcgmExporter.serviceMonitor.enabled")
    settings: Settings = {
        key: True
        for key in keys
        # What the site switched off stays off, unless monitoring is asked for by name.
        if not facts["settings"].get(key)
        and users_value(context, key) is None
        and (context.options.monitoring or key not in facts["explicit"])
    }
    # A Prometheus that selects our rules by label selects the exporter's ServiceMonitor likewise.
    found, labels = facts["settings"].get(_MONITOR_LABELS), context.options.monitoring_labels or {}
    present = found if isinstance(found, dict) else {}
    is_scraped = len(keys) > 1 and effective(context, facts, settings, keys[1])
    if is_scraped and users_value(context, _MONITOR_LABELS) is None and not labels.items() <= present.items():
        settings[_MONITOR_LABELS] = {**present, **labels}
    return settings


def sharing_settings(context: Context, facts: OperatorFacts, desired: DesiredState) -> Settings:
    settings: Settings = {}
    if desired.mig_strategy and desired.mig_strategy != effective(context, facts, {}, "mig.strategy"):
        settings["mig.strategy"] = desired.mig_strategy
    if desired.plugin_configs and not effective(context, facts, {}, "devicePlugin.config.name"):
        settings |= {"devicePlugin.config.create": True, "devicePlugin.config.name": PLUGIN_CONFIG_MAP}
        # With no default, chart 25.10 renders a null that its own CRD refuses.
        settings[PLUGIN_DEFAULT] = EXCLUSIVE.plugin_config
    present = facts["mig_configs"] or {}
    if any(present.get(name) != layout for name, layout in (desired.mig_configs or {}).items()):
        settings |= _mig_settings(context, facts, desired)
    return settings


def _mig_settings(context: Context, facts: OperatorFacts, desired: DesiredState) -> Settings:
    """A ConfigMap of ours replaces the Operator's for every node, so it has to hold the named layouts too."""
    name = effective(context, facts, {}, "migManager.config.name", MIG_CONFIG_MAP)
    if name not in (MIG_CONFIG_MAP, DEFAULT_MIG_CONFIG_MAP):
        context.report(
            "mig-config-not-ours",
            "The MIG manager reads the site's own ConfigMap, which this collection never rewrites.",
            "Add the layout to that ConfigMap, and give its name as profile in rollout_sharing.",
            component="mig",
        )
        return {}
    named = named_layouts(mig_models(context.options.mig_gpus))
    layouts = {**(facts["mig_configs"] or {}), **named, **(desired.mig_configs or {})}
    for node in context.gpu_nodes.values():
        label = node["labels"].get(MIG_CONFIG_LABEL)
        if label and label not in layouts:
            context.report(
                "mig-layout-would-be-lost",
                "Custom layouts replace the Operator's list of layouts, and the new list lacks this node's layout, "
                f"{label}.",
                "Describe its GPU under mig_gpus in rollout_operator_options, or give the node another layout first.",
                node["name"],
                component="mig",
            )
    text = yaml.safe_dump({"version": "v1", "mig-configs": layouts}, default_flow_style=None, width=200)
    return {"migManager.config.create": True, "migManager.config.name": MIG_CONFIG_MAP, MIG_DATA: {MIG_FILE: text}}
