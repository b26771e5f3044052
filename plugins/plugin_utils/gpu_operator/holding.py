"""What each step does about the hold, which keeps the Operator from replacing its pods on nodes that are in service."""

from __future__ import annotations

from ...module_utils.cluster.driver_upgrades import SKIP
from ...module_utils.cluster.operator.change import Change
from ...module_utils.cluster.operator.facts import HoldRecord, OperatorFacts, hold_of, runs
from ...module_utils.cluster.operator.settings import AUTO_UPGRADE, UPDATE_STRATEGY, patched_settings
from ...module_utils.phrases import some
from .chart_values import dependants_of, effective, users_value
from .context import Context, DesiredState

ON_DELETE = "OnDelete"
_HELD = {UPDATE_STRATEGY: ON_DELETE, AUTO_UPGRADE: True}
NODES_HELD = "gpu-operator-nodes-held"
UPGRADE_NODES = "Run gpufleet.rollout.upgrade on those nodes. Until then they keep their pods."


def lacks_auto_upgrade(facts: OperatorFacts | None) -> bool:
    """Whether a new driver pod would uncordon its node, and would not with the upgrade controller on."""
    if facts is None or not runs(facts, "driver"):
        return False
    return facts["settings"].get(AUTO_UPGRADE) is False and not facts.get("passive_driver_manager")


def has_held_values(facts: OperatorFacts | None) -> bool:
    """Whether a hold has changed values of the release, which go back when it ends."""
    record = hold_of(facts)
    return bool(record and record["restore"])


def holds_operands(facts: OperatorFacts, change: Change) -> bool:
    """Whether the step leaves every node's pods as they are."""
    strategy = change.settings.get(UPDATE_STRATEGY, facts["settings"].get(UPDATE_STRATEGY))
    return change.mode == "device_plugin" and strategy == ON_DELETE and UPDATE_STRATEGY not in change.unset


def begin_hold(context: Context, facts: OperatorFacts, change: Change, desired: DesiredState) -> None:
    """Sets the hold's values in a Helm revision of their own, at the installed chart. A rollback returns to that one.

    In a rollback the new Operator is the first to see the old resource, and rolls every DaemonSet that is not held.
    """
    restore: dict[str, object] = {}
    if facts["managed_by"] == "helm":
        if desired.hold == "operands" and not holds_operands(facts, change):
            restore[UPDATE_STRATEGY] = None
        if lacks_auto_upgrade(facts):
            restore[AUTO_UPGRADE] = False
    change.helm = bool(restore)
    change.settings = patched_settings(facts) | {key: _HELD[key] for key in restore} if restore else {}
    _keep_hold(context, facts, change, restore, dict(desired.pins or {}))
    change.gpu_pod = "dry-run" if change.hold and context.runs_gpu_test_pod else None
    # A run may have been killed before the Operator had seen its last change.
    change.verify = bool(facts.get("hold") and facts.get("unverified")) and context.options.wait


def change_under_hold(facts: OperatorFacts, change: Change) -> None:
    present = facts.get("hold") or HoldRecord(revision=None, restore={}, awaited={})
    if change.helm:
        revision = present["revision"] if facts.get("outdated") else None
        change.hold = HoldRecord(revision=revision or facts["revision"], restore=present["restore"], awaited={})


def override_user_values(context: Context, facts: OperatorFacts, change: Change) -> None:
    """Keeps the hold's values where the user's own name the same keys. The user's apply when the hold ends."""
    record = change.hold or facts.get("hold")
    for key, value in _HELD.items() if record and change.helm else ():
        user_value = users_value(context, key)
        is_relied_on = change.hold is not None and facts["settings"].get(key) == value != user_value
        if record and user_value is not None and (key in record["restore"] or is_relied_on):
            change.settings[key] = value
            if change.hold:
                change.hold["restore"] = {**change.hold["restore"], key: user_value}


def _keep_hold(
    context: Context, facts: OperatorFacts, change: Change, restore: dict[str, object], awaited: dict[str, str]
) -> None:
    present = facts.get("hold")
    record = HoldRecord(
        revision=present["revision"] if present else None,
        restore={**(present["restore"] if present else {}), **restore},
        awaited=awaited,
    )
    if change.helm or record != present or any(n["labels"].get(SKIP) != "true" for n in context.gpu_nodes.values()):
        change.hold = record


def guard_driver(
    context: Context, facts: OperatorFacts, change: Change, desired: DesiredState, has_new_values: bool
) -> None:
    """Holds the driver pods for a step that no node roll follows. Otherwise the Operator would drain every node."""
    stays_on = runs(facts, "driver") and effective(context, facts, change.settings, "driver.enabled") is not False
    nodes = dependants_of(context, desired, "driver") if stays_on and not change.changes_mode else []
    version = effective(context, facts, change.settings, "driver.version")
    is_certain = change.version != facts["version"] or version != facts["settings"].get("driver.version")
    if not nodes or not (is_certain or has_new_values):
        return
    present = facts.get("hold")
    _keep_hold(context, facts, change, {}, present["awaited"] if present else {})
    change.ends_hold = not is_certain and present is None
    if is_certain:
        message = f"{some(nodes)} get their new driver pod only in a drain, so the Operator's own upgrades are held."
        context.report(NODES_HELD, message, UPGRADE_NODES, severity="warning")


def end_hold(context: Context, facts: OperatorFacts, change: Change) -> None:
    record = facts.get("hold")
    if record is None:
        return
    if outdated := facts.get("outdated"):
        message = f"{some(outdated)} still have outdated pods, so the Operator's own upgrades stay held."
        context.report(NODES_HELD, message, UPGRADE_NODES, severity="warning")
        return
    change.ends_hold, change.helm = True, bool(record["restore"]) and facts["managed_by"] == "helm"
    if change.helm:
        change.settings = patched_settings(facts) | {
            key: value for key, value in record["restore"].items() if value is not None
        }
        change.unset = [key for key, value in record["restore"].items() if value is None]
    # A commit has arrived, and no node was rolled, so nothing has verified it.
    change.verify = bool(record["awaited"]) and context.options.wait
    change.gpu_pod = "run" if change.verify and context.runs_gpu_test_pod else None
