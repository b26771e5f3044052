"""The gpu_operator module's own plan. It is made from the live cluster, also where a playbook has planned before."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, replace
from datetime import date
from typing import Any

from ...module_utils.cluster.facts import ClusterFacts
from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, Waiver, worst_first
from ...module_utils.shape import shape_error
from ..matrix import Matrix, apply_waivers
from ..matrix.inputs import read_fields
from ..matrix.upgrade_steps import supported_steps, unsupported_step_id
from ..matrix.waivers import in_force
from ..model.steps import ClusterArgs
from .context import OPERATOR, Context, DesiredState
from .operator_steps import PlannedChange, exact_version
from .options import Options
from .plan import plan_desired_state
from .request import OperatorRequest


def read_desired_state(matrix: Matrix, args: Mapping[str, Any]) -> DesiredState:
    """From the module's validated options. Ansible does not look into their dictionaries, so this does."""
    given = {item.name: args[item.name] for item in fields(DesiredState) if args.get(item.name) is not None}
    if "version" in given:
        given["version"] = matrix.component(OPERATOR).read(given["version"], "version").text
    if fault := shape_error(given, ClusterArgs):
        raise RolloutError(f"gpu_operator: {fault}.", "See `ansible-doc gpufleet.rollout.gpu_operator` for its form.")
    given["host_managed"] = read_fields(given.get("host_managed", {}), ("driver", "toolkit"), "host_managed")
    return DesiredState(**given)


def plan_direct(
    matrix: Matrix, cluster: ClusterFacts, desired: DesiredState, options: Options, waivers: list[Waiver], as_of: date
) -> tuple[list[PlannedChange], list[Finding]]:
    context = Context(matrix, OperatorRequest(cluster, {}, as_of, waived=in_force(waivers, as_of)), options)
    if desired.version and not (context.facts and context.facts["deckhouse"]):
        charts = _versions_to(
            context, desired.version, unsupported_step_id(matrix.component(OPERATOR)) in context.request.waived
        )
        context.request = replace(context.request, versions_before=charts)
    steps = plan_desired_state(context, desired, is_asked=bool(desired.args()))
    return [*steps.before, *steps.after], worst_first(apply_waivers(context.findings, waivers, as_of))


def _versions_to(context: Context, wanted: str, may_skip: bool) -> list[str]:
    component = context.matrix.component(OPERATOR)
    installed = context.facts["version"] if context.facts else None
    target = component.read(exact_version(context.matrix, wanted, installed), "version")
    if installed == target.text:
        return []
    if installed is None or may_skip:
        return [target.text]
    position, charts = component.read(installed, "version"), []
    if target.head(2) < position.head(2):
        raise RolloutError(
            f"GPU Operator {installed} is installed, and NVIDIA supports no downgrade to {target}.",
            f"Use `helm rollback`, or waive {unsupported_step_id(component)} in rollout_waivers.",
        )
    following = supported_steps(component, position, target)
    while position != target:
        position = following[position][0]
        charts.append(position.text)
    return charts
