"""How a change of the Operator appears in a plan: its reasons, and the values that it sets."""

from __future__ import annotations

from ...module_utils.cluster.operator.change import Change
from ...module_utils.cluster.operator.facts import OperatorFacts
from ...module_utils.cluster.operator.monitoring import is_current, object_name
from ...module_utils.version import find_version
from ..matrix import compat_check
from ..model.steps import ClusterStep
from .chart_values import MIG_DATA, Settings
from .context import OPERATOR, Context, DesiredState, diff_lines


def describe(
    context: Context, facts: OperatorFacts, change: Change, desired: DesiredState, has_new_values: bool
) -> ClusterStep:
    """`facts` are as the earlier steps leave them."""
    shown: Settings = {key: value for key, value in change.settings.items() if key != MIG_DATA}
    shown |= dict.fromkeys(change.unset)
    shown |= {f"devicePlugin.config.data.{name}": text for name, text in change.plugin_configs.items()}
    if MIG_DATA in change.settings:
        shown |= {f"{MIG_DATA}.{name}": layout for name, layout in (desired.mig_configs or {}).items()}
    # A pin has the value that is in effect already, but the release did not have it.
    earlier = {key: value for key, value in facts["settings"].items() if shown.get(key) != value}
    diff = diff_lines(earlier, shown)
    if change.monitoring is not None:
        stale = [o for o in change.monitoring if not is_current(o, facts["monitoring"].get(object_name(o)))]
        gone = facts["monitoring"].keys() - set(map(object_name, change.monitoring))
        diff += "".join([*(f"-{name}\n" for name in sorted(gone)), *(f"+{object_name(o)}\n" for o in stale)])
    start, end = (facts["mode"], change.mode) if change.changes_mode else (facts["version"], change.version or "")
    return {
        "component": "mode" if change.changes_mode else OPERATOR,
        "from": start,
        "to": end,
        "reason": " ".join(_reasons(context, facts, change, has_new_values)),
        "diff": diff,
        "args": desired.args(),
    }


def _reasons(context: Context, facts: OperatorFacts, change: Change, has_new_values: bool) -> list[str]:
    is_new_version = change.version != facts["version"]
    is_holding = bool(change.hold) and not (change.with_user_values and facts.get("hold"))
    reasons = {
        "Finish the mode change that was interrupted.": facts["moving_to"] is not None,
        "Evict the GPU pods, remove the Operator and install it in the new mode.": change.changes_mode,
        "First install.": is_new_version and facts["version"] is None,
        "Apply the chart's CRDs, then upgrade the release.": is_new_version and facts["version"] is not None,
        "The release's last revision failed.": facts["status"] == "failed" and change.helm,
        "Change the chart's values.": bool(change.settings or change.unset or change.plugin_configs)
        and not (is_new_version or change.changes_mode or not change.with_user_values),
        "Hold the Operator's own upgrades, so that no node loses a pod before its drain.": is_holding,
        "End the hold on the Operator's own upgrades.": change.ends_hold and not change.hold,
        "Roll the Helm release back to its revision from before the change.": change.undoes,
        "Apply your own values, which are not shown.": has_new_values,
        "Update the dashboards and alert rules.": change.monitoring is not None,
        "Wait for the Operator, which is not ready or not yet verified.": change.verify and not change.helm,
    }
    notes = chart_changes(context, facts["version"], change.version)
    return [*(text for text, applies in reasons.items() if applies), *notes]


def chart_changes(context: Context, start: str | None, end: str | None) -> list[str]:
    """The matrix's notes on the minor versions that an upgrade enters, and on a release that it does not know."""
    old, new = find_version(start or ""), find_version(end or "")
    minors = context.matrix.component(OPERATOR).lines.values()
    entered = [minor for minor in minors if old and new and old.head(2) < minor.version <= new.head(2)]
    findings = compat_check(context.matrix, {OPERATOR: new}, context.request.as_of) if new != old else []
    doubts = [item["message"] for item in findings if item.get("unknown") or item["id"].endswith("-ranges-inherited")]
    return [*(note for minor in entered for note in minor.changes), *doubts]
