"""The variables of a run that carries out an approved plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import RolloutError
from ...module_utils.version import find_version
from ..ansible.action import Action
from ..model.plan import Conditions, Plan
from ..plan.approval import conditions
from ..settings import FleetSettings, NodeSettings, read_settings, stored
from ..settings.variables import PREFIX


def under_plan(
    action: Action, variables: Mapping[str, Any], planned: Mapping[str, Any], kind: type[FleetSettings | NodeSettings]
) -> dict[str, Any]:
    """Replaces the variables that a plan stores with the approved plan's, including those that it left unset.

    The plan overrides the inventory, since it may have been made with -e. An -e that contradicts it now is refused.
    """
    replaced, approved = stored(variables, kind), stored(planned, kind)
    for name, value in replaced.items():
        differs = _meaning(kind, name, replaced) != _meaning(kind, name, approved)
        if differs and action.play_variable(name) is not None:
            was = f"has {approved[name]!r}" if name in approved else "leaves it unset"
            raise RolloutError(
                f"{name} is given as {value!r}, and the plan in rollout_plan {was}.",
                f"Leave {name} out, or run gpufleet.rollout.plan with it and have the new plan approved.",
            )
    return {**{name: value for name, value in variables.items() if name not in replaced}, **approved}


def under_conditions(variables: Mapping[str, Any], plan: Plan) -> dict[str, Any]:
    """Applies the plan's windows and checks its gates. A run may be stricter than its plan, but not looser."""
    approved, settings = (
        plan.get("conditions", Conditions(windows=[], gates={})),
        read_settings(FleetSettings, variables),
    )
    given = conditions(settings)
    if missing := [name for name, query in approved["gates"].items() if given["gates"].get(name) != query]:
        raise RolloutError(
            f"The plan in rollout_plan has the gate {missing[0]}, and rollout_gates lacks it or has a different query.",
            "Give the gates that the plan was made with. The plan does not store their addresses and tokens.",
        )
    if approved["windows"] and not set(given["windows"]) <= set(approved["windows"]):
        raise RolloutError(
            "rollout_windows has a window that the plan in rollout_plan lacks. "
            f"The plan's windows are: {'; '.join(approved['windows'])}.",
            "Leave rollout_windows out, or run gpufleet.rollout.plan with it and have the new plan approved.",
        )
    return {**variables, "rollout_windows": given["windows"] or approved["windows"]}


def _meaning(kind: Any, name: str, variables: Mapping[str, Any]) -> object:
    """Normalises a variable for comparison.

    580, "580" and R580 are one value, and so are a default and the same value spelled out.
    """
    value = getattr(read_settings(kind, variables), name.removeprefix(PREFIX))
    return find_version(str(value)) or (value.strip().lower() if isinstance(value, str) else value)
