"""The gpu_operator module's own plan. It is made from the live cluster, also where a playbook has planned before."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, replace
from datetime import date
from typing import Any

from ...module_utils.cluster.facts import ClusterFacts
from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, Waiver, worst_first
from ...module_utils.shape import misfit
from ..matrix import Matrix, apply_waivers
from ..matrix.hops import hop_id, supported_hops
from ..matrix.inputs import read_fields
from ..matrix.waivers import in_force
from ..model.steps import ClusterArgs
from .context import OPERATOR, Context, Wish
from .operator_steps import Planned, exact_version
from .options import Options
from .plan import plan_wish
from .request import StackRequest


def read_wish(matrix: Matrix, args: Mapping[str, Any]) -> Wish:
    """From the module's validated options. Ansible does not look into their dictionaries, so this does."""
    given = {item.name: args[item.name] for item in fields(Wish) if args.get(item.name) is not None}
    if "version" in given:
        given["version"] = matrix.component(OPERATOR).read(given["version"], "version").text
    if fault := misfit(given, ClusterArgs):
        raise RolloutError(f"gpu_operator: {fault}.", "See `ansible-doc gpufleet.rollout.gpu_operator` for its form.")
    given["host_managed"] = read_fields(given.get("host_managed", {}), ("driver", "toolkit"), "host_managed")
    return Wish(**given)


def plan_direct(
    matrix: Matrix, cluster: ClusterFacts, wish: Wish, options: Options, waivers: list[Waiver], as_of: date
) -> tuple[list[Planned], list[Finding]]:
    context = Context(matrix, StackRequest(cluster, {}, as_of, waived=in_force(waivers, as_of)), options)
    if wish.version and not (context.facts and context.facts["deckhouse"]):
        hops = _hops(context, wish.version, hop_id(matrix.component(OPERATOR)) in context.request.waived)
        context.request = replace(context.request, hops_before=hops)
    steps = plan_wish(context, wish, is_asked=bool(wish.args()))
    return [*steps.before, *steps.after], worst_first(apply_waivers(context.findings, waivers, as_of))


def _hops(context: Context, wanted: str, may_skip: bool) -> list[str]:
    component = context.matrix.component(OPERATOR)
    installed = context.facts["version"] if context.facts else None
    target = component.read(exact_version(context.matrix, wanted, installed), "version")
    if installed == target.text:
        return []
    if installed is None or may_skip:
        return [target.text]
    position, hops = component.read(installed, "version"), []
    if target.head(2) < position.head(2):
        raise RolloutError(
            f"GPU Operator {installed} is installed, and NVIDIA supports no way down to {target}.",
            f"Use `helm rollback`, or waive {hop_id(component)} in rollout_waivers.",
        )
    following = supported_hops(component, position, target)
    while position != target:
        position = following[position][0]
        hops.append(position.text)
    return hops
