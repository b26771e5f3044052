"""What `plan_stack` is given, and what it returns."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal, TypedDict

from ...module_utils.cluster.facts import ClusterFacts
from ...module_utils.findings import Finding
from ...module_utils.node.facts import NodeFacts
from ..model.plan import Commit

# `args` are options of the gpu_operator module or, where the component is `sharing` or `mig`, of gpu_sharing.
StackStep = TypedDict(
    "StackStep",
    {"component": str, "from": str | None, "to": str, "reason": str, "diff": str, "args": dict[str, Any]},
)
NodeStep = TypedDict(
    "NodeStep",
    {
        "component": Literal["mig", "sharing"],
        "from": str,
        "to": str,
        "reason": str,
        "drains": bool,
        "args": dict[str, Any],
    },
)


@dataclass(frozen=True)
class StackNode:
    host: str
    facts: NodeFacts | None = None
    sharing: object = None  # rollout_sharing, as the user wrote it
    host_driver: bool = False
    host_toolkit: bool = False
    # These three are as they will be after this run's roll. None means as they are now.
    containerd: str | None = None
    driver: str | None = None
    cdmm: bool | None = None
    migrates: bool = False  # containerd's config gets the newest version in this run


@dataclass(frozen=True)
class HeldRoll:
    """How the node roll takes part, where the Operator runs the driver or the toolkit."""

    pins: Mapping[str, str] = field(default_factory=dict)  # see Wish
    begins: bool = False  # the release changes first, and each node gets the new pods in its drain
    holds_operands: bool = False  # not only the driver pod is to be new
    ends: bool = False  # no node is left with outdated pods
    commit: Mapping[str, str] | None = None  # by component, the versions that the Operator's owner has to bring first


@dataclass(frozen=True)
class StackRequest:
    cluster: ClusterFacts
    nodes: Mapping[str, StackNode]  # the selected nodes, by their name in the cluster
    as_of: date
    hops_before: Sequence[str] = ()
    hops_after: Sequence[str] = ()
    version: str | None = None  # rollout_operator, also where it is installed already
    mode: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    roll: HeldRoll = field(default_factory=HeldRoll)
    waived: Collection[str] = ()


@dataclass
class StackPlan:
    findings: list[Finding] = field(default_factory=list)
    before: list[StackStep] = field(default_factory=list)
    after: list[StackStep] = field(default_factory=list)
    node_steps: dict[str, NodeStep] = field(default_factory=dict)
    commit: Commit | None = None
