"""Checks each node's `rollout_sharing` against its GPUs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...module_utils.cluster.operator.names import DEFAULT_MIG_CONFIG_MAP, MIG_CONFIG_MAP
from ...module_utils.errors import RolloutError
from ...module_utils.node.facts import GpuFacts
from . import gates
from .context import Context
from .mig import Entry, MigModel, Partition, entry_for, mig_models, named_layouts, needs_mixed
from .request import SelectedNode
from .sharing import Sharing, for_node, read_sharing


@dataclass(frozen=True)
class DesiredSharing:
    sharing: Sharing
    gpus: Sequence[GpuFacts]
    partition: Partition


class _Refused(RolloutError):
    def __init__(self, id: str, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.id = id


def desired_sharing(context: Context) -> dict[str, DesiredSharing]:
    """By node name. A node whose sharing is not possible is left out, with an error finding."""
    asking = {name: node for name, node in context.request.nodes.items() if node.sharing is not None}
    if not asking:
        return {}
    models, facts = mig_models(context.options.mig_gpus), context.facts
    config_map = facts["settings"].get("migManager.config.name") if facts else None
    is_sites = config_map not in (None, DEFAULT_MIG_CONFIG_MAP, MIG_CONFIG_MAP)
    sites = facts["mig_configs"] if facts and is_sites else None
    layouts = named_layouts(models) if sites is None else sites
    wanted = {}
    for name, node in asking.items():
        try:
            wanted[name] = _wanted(context, node, models, layouts)
        except RolloutError as error:
            id = error.id if isinstance(error, _Refused) else "sharing-invalid"
            context.report(id, error.cause, error.fix, name, component="mig" if id.startswith("mig") else "sharing")
            continue
        if wanted[name].sharing.mode == "mig":
            _evaluate(context, name, node, wanted[name])
    return wanted


def _wanted(
    context: Context, node: SelectedNode, models: Mapping[str, MigModel], layouts: Mapping[str, list[Entry]]
) -> DesiredSharing:
    sharing = read_sharing(node.sharing)
    gpus = [gpu for gpu in node.facts["gpus"] if gpu["bound_driver"] != "vfio-pci"] if node.facts else []
    if not gpus:
        fix = "Check the node, or set rollout_sharing only on groups of GPU nodes."
        raise _Refused("sharing-no-gpus", "No GPU was found on the node, so there is nothing to share.", fix)
    if sharing.mode != "mig":
        return DesiredSharing(sharing, gpus, (None,) * len(gpus))
    sharing = for_node(sharing, len(gpus))
    highest = max((max(item["devices"]) for item in sharing.layout or () if item["devices"] != "all"), default=0)
    if highest >= len(gpus):
        cause = f"The layout names GPU {highest}, and the node has {len(gpus)}."
        raise _Refused("mig-layout-impossible", cause, "Correct rollout_sharing: GPUs count from 0.")
    layout = sharing.layout or layouts.get(sharing.mig_config, [])
    partition = tuple(_instances(context, sharing, layout, index, gpu, models) for index, gpu in enumerate(gpus))
    return DesiredSharing(sharing, gpus, partition)


def _instances(
    context: Context, sharing: Sharing, layout: list[Entry], index: int, gpu: GpuFacts, models: Mapping[str, MigModel]
) -> Mapping[str, int] | None:
    entry, model = entry_for(layout, index, gpu["device_id"]), models.get(gpu["device_id"])
    if entry and not entry.get("mig-enabled"):
        return None
    label = f"GPU {index} ({gpu['model'] or gpu['device_id']})"
    if model is None:
        known = context.matrix.gpu(f"10de:{gpu['device_id']}")
        if gpu["mig_mode"] == "unsupported" or (known and known.mig is False):
            raise _Refused(
                "mig-layout-impossible", f"{label} does not support MIG.", "Use mode: time_slicing in rollout_sharing."
            )
        fix = "Describe it under mig_gpus in rollout_operator_options, from what `nvidia-smi mig -lgip` prints."
        raise _Refused("mig-gpu-unknown", f"The MIG profiles of {label} are unknown.", fix)
    instances = (entry or {}).get("mig-devices")
    if not instances or not isinstance(instances, Mapping):
        names = ", ".join(f"all-{profile.replace('+', '.')}" for profile in model.profiles)
        fix = f"{model.name} takes {names} and all-balanced, where the MIG manager's ConfigMap has them."
        raise _Refused("mig-layout-impossible", f"{sharing.mig_config} is not a valid MIG layout for {label}.", fix)
    if reason := model.why_not_fit(instances):
        raise _Refused(
            "mig-layout-impossible", f"The layout does not fit {label}: {reason}.", "Change rollout_sharing."
        )
    return instances


def _evaluate(context: Context, name: str, node: SelectedNode, wanted: DesiredSharing) -> None:
    chart_driver = context.facts["components"]["driver"] if context.facts else None
    stack = {
        "mig": "mixed" if needs_mixed(wanted.partition) else "single",
        "gpu": f"10de:{wanted.gpus[0]['device_id']}",
        "driver": gates.node_driver(context, name, chart_driver, after_roll=True),
        "cdmm": node.facts["driver"]["cdmm"] if node.cdmm is None and node.facts else node.cdmm,
    }
    context.evaluate(stack, "mig", name)
