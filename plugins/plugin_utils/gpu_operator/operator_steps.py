"""Orders the Operator's steps around the node roll, and decides what each one changes."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...module_utils.cluster.operator.change import Change
from ...module_utils.cluster.operator.facts import OperatorFacts, blank_facts
from ...module_utils.cluster.operator.monitoring import is_current, object_name, summary
from ...module_utils.cluster.operator.names import CHART, MIG_CONFIG_NAME, Mode, mode_settings
from ...module_utils.cluster.operator.settings import GENERATES_MIG_CONFIGS, is_default_mig_config, patched_settings
from ...module_utils.cluster.operator.values import lookup, secret_digest
from ...module_utils.errors import RolloutError
from ...module_utils.phrases import some
from ...module_utils.version import find_version
from ..matrix import Matrix
from ..model.steps import ClusterStep
from . import gates, holding
from .chart_values import (
    MIG_DATA,
    PLUGIN_DEFAULT,
    effective,
    monitoring_settings,
    owner_settings,
    sharing_settings,
)
from .context import OPERATOR, Context, DesiredState
from .describe import describe
from .monitoring import monitoring_objects
from .sharing import EXCLUSIVE

_SHARING = {"plugin_configs", "mig_configs", "mig_strategy"}


class PlannedChange(NamedTuple):
    change: Change
    step: ClusterStep


@dataclass
class OperatorSteps:
    before: list[PlannedChange] = field(default_factory=list)
    after: list[PlannedChange] = field(default_factory=list)


def exact_version(matrix: Matrix, wanted: str, installed: str | None) -> str:
    """The full version. A minor version means the installed patch release of it, or else the newest."""
    component = matrix.component(OPERATOR)
    version = component.read(wanted, "version")
    if len(version.parts) >= 3:
        return version.text
    if installed and version.covers(component.read(installed, "version")):
        return installed
    release = matrix.operator_release(version)
    if release is None:
        raise RolloutError(
            f"The matrix lists no release of GPU Operator {version}.", "Give the full version in rollout_operator."
        )
    return release.text


def serves_before_roll(context: Context, mode: Mode | None) -> bool:
    """Whether the device plugin will be there, and follow its settings, while the nodes roll."""
    facts = context.facts
    present = (facts["moving_to"] or facts["mode"]) if facts else "device_plugin"
    is_there = (mode or present) == "device_plugin" and bool(facts or context.request.versions_before)
    return is_there and not is_held(context)


def is_held(context: Context) -> bool:
    """Whether some nodes keep outdated pods until the roll."""
    return context.request.roll.begins or holding.has_held_values(context.facts)


def plan_operator(context: Context, desired: DesiredState) -> OperatorSteps:
    request, found = context.request, context.facts
    if found is None and not (request.versions_before or request.versions_after):
        message = "The cluster has no GPU Operator."
        context.report("gpu-operator-not-installed", message, "Set rollout_operator to a version to install it.")
        return OperatorSteps()
    planner = _Planner(context, copy.deepcopy(found) if found else blank_facts(context.options.namespace or CHART))
    steps = OperatorSteps()
    if desired.hold not in (None, "change"):
        planner.add_hold_step(steps.before, desired)
        return steps
    mode = desired.mode or planner.facts["moving_to"]
    # DRA needs the newest Operator and drivers, so a change to it comes last, and a change from it first.
    early_mode = mode if found is None or found["moving_to"] or mode != "dra" else None
    early = replace(desired, version=None, mode=early_mode, hold=None, pins=None)
    if found and (found["moving_to"] or early_mode not in (None, found["mode"])):
        planner.add(steps.before, replace(early, version=found["version"]), after_roll=False)
    held = DesiredState(host_managed=desired.host_managed, pins=desired.pins, hold="change") if desired.hold else None
    if request.roll.begins:
        planner.add_hold_step(steps.before, DesiredState(hold="operands" if request.roll.holds_operands else "driver"))
    for step_version in request.versions_before:
        planner.add(steps.before, replace(held or early, version=step_version), after_roll=False)
    if held:
        planner.add(steps.before, held, after_roll=False)
    if serves_before_roll(context, mode) and (desired.plugin_configs or desired.mig_configs or desired.mig_strategy):
        planner.add(steps.before, replace(early, mode=None), after_roll=False)
    if request.roll.ends:
        planner.facts.pop("outdated", None)
        planner.add_hold_step(steps.after, DesiredState(hold="end"))
    if held and not request.nodes:
        return steps
    for step_version in request.versions_after:
        planner.add(steps.after, replace(early, version=step_version), after_roll=True)
    version = planner.facts["version"] if desired.version or mode not in (None, planner.facts["mode"]) else None
    planner.add(steps.after, replace(early, version=version, mode=mode), after_roll=True)
    return steps


@dataclass
class _Planner:
    context: Context
    facts: OperatorFacts  # as the steps so far leave them

    def __post_init__(self) -> None:
        values = self.context.options.values
        self._digest = secret_digest(values, self.context.request.cluster["uid"]) if values else None

    def _blank(self, version: str | None, mode: Mode) -> Change:
        context, facts = self.context, self.facts
        release = facts["release"] or context.options.release or CHART
        return Change(facts["namespace"], release, version, mode, nodes=sorted(context.gpu_nodes))

    def add_hold_step(self, steps: list[PlannedChange], desired: DesiredState) -> None:
        """A step that does nothing else, whatever the options ask for."""
        context, facts = self.context, self.facts
        change = self._blank(facts["version"], facts["mode"])
        change.with_user_values, change.values_digest = False, facts["values_digest"]
        change.undoes = desired.hold == "undo"
        if desired.hold in ("driver", "operands"):
            holding.begin_hold(context, facts, change, desired)
        elif desired.hold == "end":
            holding.end_hold(context, facts, change)
        if change.helm:
            gates.check_release(context, facts)
        if change.has_work:
            steps.append(PlannedChange(change, describe(context, facts, change, desired, has_new_values=False)))
            self._advance(change, desired)

    def add(self, steps: list[PlannedChange], desired: DesiredState, after_roll: bool) -> None:
        context, facts = self.context, self.facts
        is_new = facts["version"] is None and context.facts is None
        version = (
            exact_version(context.matrix, desired.version, facts["version"]) if desired.version else facts["version"]
        )
        mode = desired.mode or facts["mode"]
        change = self._blank(version, mode)
        change.outside = (
            sorted(context.gpu_nodes.keys() - context.request.nodes.keys()) if is_new and context.request.nodes else []
        )
        change.changes_mode = not is_new and (facts["moving_to"] is not None or mode != facts["mode"])
        change.values_digest = self._digest
        if mode == "device_plugin":
            configs = (desired.plugin_configs or {}).items()
            change.plugin_configs = {name: text for name, text in configs if name not in facts["plugin_configs"]}
        self._add_values(change, desired, is_new)
        self._add_monitoring(change, desired)
        change.verify = (
            bool(desired.version or desired.mode or change.helm) and not facts["ready"] and context.options.wait
        )
        self._add_hold(change, desired, is_new)
        if not change.has_work:
            return
        self._check(change, desired, is_new, after_roll)
        exact = replace(desired, version=desired.version and version)
        steps.append(PlannedChange(change, describe(context, facts, change, exact, self._has_new_values(change))))
        self._advance(change, desired)

    def _add_hold(self, change: Change, desired: DesiredState, is_new: bool) -> None:
        context, facts = self.context, self.facts
        if desired.hold:
            holding.change_under_hold(facts, change)
        holding.override_user_values(context, facts, change)
        if desired.hold:
            return
        if change.helm and not is_new:
            holding.guard_driver(context, facts, change, desired, self._has_new_values(change))
        is_untried = change.version != facts["version"] or change.changes_mode or change.verify
        if is_untried and context.runs_gpu_test_pod and not holding.holds_operands(facts, change):
            change.gpu_pod = "run"
        if change.version != facts["version"] and not is_new and holding.holds_operands(facts, change):
            message = "The release's update strategy is OnDelete, so every node keeps its pods, and none is verified."
            context.report(
                holding.NODES_HELD, message, "Run gpufleet.rollout.upgrade with rollout_operator.", severity="warning"
            )
        shares = change.plugin_configs or any(key.startswith(("mig", "devicePlugin")) for key in change.settings)
        if holding.has_held_values(facts) and (change.changes_mode or (shares and desired.args().keys() & _SHARING)):
            message = "The sharing or the mode cannot change while nodes wait for their new pods."
            context.report(holding.NODES_HELD, message, "Finish the upgrade of every GPU node first.")

    def _has_new_values(self, change: Change) -> bool:
        return change.with_user_values and self._digest not in (None, self.facts["values_digest"])

    def _wants_monitoring(self, desired: DesiredState) -> bool:
        asked = self.context.options.monitoring
        return desired.version is not None if asked is None else asked

    def _add_values(self, change: Change, desired: DesiredState, is_new: bool) -> None:
        context, facts = self.context, self.facts
        is_helm = is_new or facts["managed_by"] == "helm"
        settings = sharing_settings(context, facts, desired) if change.mode == "device_plugin" else {}
        if PLUGIN_DEFAULT in settings:
            change.plugin_configs[EXCLUSIVE.plugin_config] = EXCLUSIVE.plugin_config_text()
        if self._wants_monitoring(desired) and is_helm:
            settings |= monitoring_settings(context, facts)
        if change.changes_mode or (is_new and change.mode == "dra"):
            settings |= mode_settings(change.mode)
        options = context.options
        is_due = (
            bool(settings)
            or change.version != facts["version"]
            or self._has_new_values(change)
            or (
                is_helm
                and (bool(change.plugin_configs) or (desired.version is not None and facts["status"] != "deployed"))
            )
        )
        if is_due or (desired.version and is_helm) or options.name_components or desired.pins:
            for component in ("driver", "toolkit"):
                settings |= owner_settings(context, facts, desired, component)
        if (
            change.mode == "dra"
            and (change.changes_mode or is_new)
            and effective(context, facts, settings, "driver.enabled")
        ):
            settings["driver.nvidiaDriverCRD.enabled"] = True
        if self._blocks_mig_discovery(change) and MIG_CONFIG_NAME not in settings:
            settings[MIG_CONFIG_NAME] = None
        change.helm = is_due or bool(settings)
        patched = {key: value for key, value in patched_settings(facts).items() if lookup(options.values, key) is None}
        settings = {**patched, **settings} if change.helm else {}
        change.settings = {key: value for key, value in settings.items() if value is not None}
        change.unset = [key for key, value in settings.items() if value is None]
        change.plugin_config_map = effective(context, facts, settings, "devicePlugin.config.name")

    def _blocks_mig_discovery(self, change: Change) -> bool:
        """From 26.3 any name stands for a ConfigMap of the site's, also the one that earlier CRDs filled in."""
        facts, version = self.facts, find_version(change.version or "")
        is_named = MIG_CONFIG_NAME in facts["explicit"] and is_default_mig_config(facts)
        is_new_version = (
            version is not None and change.version != facts["version"] and version.parts >= GENERATES_MIG_CONFIGS
        )
        return is_named and is_new_version

    def _toolkit_after(self, change: Change) -> str | None:
        """The version of the chart's toolkit after the change."""
        context, facts, key = self.context, self.facts, "toolkit.version"
        if change.mode != "device_plugin" or not effective(context, facts, change.settings, "toolkit.enabled", True):
            return None
        stays = key not in change.unset and (key in facts["explicit"] or change.version == facts["version"])
        kept = facts["settings"].get(key) if stays else None
        bundled = context.matrix.operator_components(change.version).get("toolkit") if change.version else None
        found = find_version(str(change.settings.get(key) or lookup(context.options.values, key) or kept or bundled))
        return found.text if found else None

    def _add_monitoring(self, change: Change, desired: DesiredState) -> None:
        options, present = self.context.options, self.facts["monitoring"]
        if self._wants_monitoring(desired):
            namespace, kinds = options.monitoring_namespace, self.context.request.cluster["prometheus"]
            wanted = monitoring_objects(namespace or change.namespace, options.monitoring_labels or {}, kinds)
            if len(wanted) != len(present) or not all(is_current(o, present.get(object_name(o))) for o in wanted):
                change.monitoring = wanted
        elif options.monitoring is False and present:
            change.monitoring = []

    def _check(self, change: Change, desired: DesiredState, is_new: bool, after_roll: bool) -> None:
        context, facts = self.context, self.facts
        if change.helm and not is_new:
            gates.check_release(context, facts)
        installs, toolkit = change.version != facts["version"] or change.changes_mode, self._toolkit_after(change)
        # Held pods are replaced in each node's drain, after its containerd. Only the last chart's ever run.
        is_held = desired.hold is not None and holding.holds_operands(facts, change)
        is_last = bool(context.request.nodes) and list(context.request.versions_before[-1:]) in ([], [desired.version])
        if installs and change.version:
            gates.check_kubernetes(context, change.version)
            gates.check_driver_daemon_sets(context, facts, change.version)
        if installs and change.version and (is_last or not is_held):
            gates.check_runtimes(context, change.version, after_roll or is_held)
            # DaemonSets that roll by themselves do so at their own pace, so the new plugin also meets the old toolkit.
            present = None if is_held or is_new or not toolkit else facts["components"]["toolkit"]
            for version in filter(None, (toolkit, present)):
                gates.check_toolkit(context, facts, change.version, version)
        if (installs or "toolkit.version" in (*change.settings, *change.unset)) and (is_last or not is_held):
            gates.check_toolkit_drop_in(context, facts, toolkit, after_roll or is_held)

        is_resumed = facts["moving_to"] is not None
        if change.mode == "dra" and (is_new or change.changes_mode) and not is_resumed:
            has_driver = effective(context, facts, change.settings, "driver.enabled", True)
            driver = str(effective(context, facts, change.settings, "driver.version")) if has_driver else None
            gates.check_dra(context, change.version, driver, after_roll)
        if change.changes_mode and not is_resumed:
            gates.check_workloads(context, facts, change.mode)
        served = [name for name, node in context.gpu_nodes.items() if any(node["allocatable"].values())]
        if is_new and change.mode == "dra" and served:
            message = f"A device plugin serves {some(served)}, and DRA would hand out the same GPUs again."
            context.report("dra-beside-device-plugin", message, "Remove that device plugin first.", component="mode")

    def _advance(self, change: Change, desired: DesiredState) -> None:
        facts = self.facts
        if change.helm:
            settings = {key: value for key, value in change.settings.items() if key != MIG_DATA}
            facts["components"]["toolkit"] = self._toolkit_after(change)
            facts["settings"] = {k: v for k, v in (facts["settings"] | settings).items() if k not in change.unset}
            facts["explicit"] = [key for key in (*facts["explicit"], *settings) if key not in change.unset]
            facts["version"], facts["release"], facts["mode"] = change.version, change.release, change.mode
            facts["managed_by"], facts["status"], facts["values_digest"] = "helm", "deployed", change.values_digest
            facts["moving_to"], facts["both_modes"], facts["patched"] = None, False, []
        if change.hold:
            facts["hold"] = change.hold
        if change.ends_hold:
            facts.pop("hold", None)
        if MIG_DATA in change.settings:
            facts["mig_configs"] = {**(facts["mig_configs"] or {}), **(desired.mig_configs or {})}
        if change.monitoring is not None:
            facts["monitoring"] = {object_name(item): summary(item) for item in change.monitoring}
        facts["plugin_configs"] += list(change.plugin_configs)
        facts["ready"] = facts["ready"] or change.helm or change.verify
