"""The gpu_operator module's own plan. It is made from the live cluster, also where a playbook has planned before."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any, cast, get_args

from ...module_utils.cluster.facts import ClusterFacts
from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, Waiver, worst_first
from ..matrix import Matrix, apply_waivers
from ..matrix.hops import hop_id, supported_hops
from ..matrix.inputs import read_choice, read_fields
from ..matrix.waivers import in_force
from .context import OPERATOR, Context, HoldStep, Wish
from .operator_steps import Planned, exact_version
from .options import Options
from .plan import plan_wish, read_mode
from .request import StackRequest


def read_wish(matrix: Matrix, args: Mapping[str, Any]) -> Wish:
    shapes = {"host_managed": list, "plugin_configs": str, "mig_configs": list, "node_groups": dict, "pins": str}
    for name, kind in shapes.items():
        value = args.get(name, {})
        if not isinstance(value, dict) or not all(isinstance(item, kind) for item in value.values()):
            raise RolloutError(f"{name} cannot be read.", f"Give a dictionary whose values are each a {kind.__name__}.")
    version, strategy = args.get("version"), args.get("mig_strategy")
    return Wish(
        version=None if version is None else matrix.component(OPERATOR).read(version, "version").text,
        mode=read_mode(args.get("mode")),
        host_managed=read_fields(args.get("host_managed", {}), ("driver", "toolkit"), "host_managed"),
        mig_strategy=strategy and read_choice(strategy, ("none", "single", "mixed"), "mig_strategy"),
        plugin_configs=args.get("plugin_configs"),
        mig_configs=args.get("mig_configs"),
        node_groups=args.get("node_groups"),
        pins=args.get("pins"),
        hold=cast(HoldStep, read_choice(args["hold"], get_args(HoldStep), "hold")) if "hold" in args else None,
    )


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
