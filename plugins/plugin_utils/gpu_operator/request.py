"""What `plan_gpu_operator` is given, and what it returns."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from ...module_utils.cluster.facts import ClusterFacts
from ...module_utils.findings import Finding
from ...module_utils.node.facts import NodeFacts
from ..model.plan import Commit
from ..model.steps import ClusterStep, Step


@dataclass(frozen=True)
class SelectedNode:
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

    pins: Mapping[str, str] = field(default_factory=dict)  # see DesiredState
    begins: bool = False  # the release changes first, and each node gets the new pods in its drain
    holds_operands: bool = False  # not only the driver pod is to be new
    ends: bool = False  # no node is left with outdated pods
    commit: Mapping[str, str] | None = None  # by component, the versions that the Operator's owner has to bring first


@dataclass(frozen=True)
class OperatorRequest:
    cluster: ClusterFacts
    nodes: Mapping[str, SelectedNode]  # the selected nodes, by their name in the cluster
    as_of: date
    # The chart versions to install before and after the node roll, in order.
    versions_before: Sequence[str] = ()
    versions_after: Sequence[str] = ()
    version: str | None = None  # rollout_operator, also where it is installed already
    mode: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    roll: HeldRoll = field(default_factory=HeldRoll)
    waived: Collection[str] = ()


@dataclass
class OperatorPlan:
    findings: list[Finding] = field(default_factory=list)
    before: list[ClusterStep] = field(default_factory=list)
    after: list[ClusterStep] = field(default_factory=list)
    node_steps: dict[str, Step] = field(default_factory=dict)
    sharing: dict[str, str] = field(default_factory=dict)  # by node, its rollout_sharing in words
    commit: Commit | None = None
