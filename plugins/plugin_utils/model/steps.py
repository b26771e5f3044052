"""The steps of a plan, as `plan.json` and `report.json` store them."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict

from ...module_utils.cluster.operator.names import Mode

# What a step does about the hold on the GPU Operator's own upgrades: begin it for the `driver` pods or for all
# `operands`, `change` the release under it, `end` it, or `undo` the change.
HoldAction = Literal["driver", "operands", "change", "end", "undo"]

# `from` is a keyword, so a class cannot declare it.
_Origin = TypedDict("_Origin", {"component": str, "from": str | None})


class UpgradeStep(_Origin):
    """One component goes to another version or mode. The `upgrade_path` filter returns these."""

    to: str
    reason: str


class LaterStep(UpgradeStep):
    """A step that this run will not take."""

    ours: bool  # false where this collection never takes it
    hosts: list[str]


class SharingEntry(TypedDict):
    """An entry of `nodes` of the gpu_sharing module."""

    name: str
    plugin_config: NotRequired[str]
    mig_config: NotRequired[str]
    allocatable: NotRequired[dict[str, int]]


class ClusterArgs(TypedDict, total=False):
    """Options of the gpu_operator module or, for the component `sharing`, `nodes` of gpu_sharing. None is secret."""

    version: str
    mode: Mode
    host_managed: dict[str, list[str]]
    mig_strategy: str
    plugin_configs: dict[str, str]
    mig_configs: dict[str, list[dict[str, Any]]]
    node_groups: dict[str, dict[str, Any]]
    pins: dict[str, str]
    hold: HoldAction
    nodes: list[SharingEntry]


class ClusterChange(UpgradeStep):
    """What is shown of a cluster step."""

    diff: str


class ClusterStep(ClusterChange):
    """A change to the GPU Operator, to Deckhouse, or to the sharing of nodes that need no drain."""

    args: ClusterArgs


class ReportedClusterStep(ClusterChange):
    when: Literal["before", "after"]  # the node roll
    done: bool


class NodeArgs(TypedDict, total=False):
    flavor: str  # of the driver's kernel modules
    migrate: bool  # containerd's config
    # The versions that the GPU Operator's new pods provide.
    driver: str
    toolkit: str
    # A change of MIG layout: see the sharing role.
    nodes: list[SharingEntry]
    restore: list[SharingEntry]
    refresh_cdi: bool


class Step(_Origin):
    """A step on one node."""

    action: str
    to: str | None
    reason: str
    unresolved: NotRequired[bool]  # `to` is only a branch or a minor version: no repository was asked
    diff: NotRequired[str]
    flavors: NotRequired[list[str]]  # the kind of kernel modules before and after, where that changes
    args: NotRequired[NodeArgs]


def step(component: str, action: str, start: str | None, end: str | None, reason: str) -> Step:
    return {"component": component, "action": action, "from": start, "to": end, "reason": reason}


def shown(item: ClusterStep) -> ClusterChange:
    """The step without its module options."""
    return {
        "component": item["component"],
        "from": item["from"],
        "to": item["to"],
        "reason": item["reason"],
        "diff": item["diff"],
    }
