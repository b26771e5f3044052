"""What `cluster_info` returns, and so what a snapshot stores of the cluster."""

from __future__ import annotations

from typing import Literal, TypedDict

from ..node.facts import Problem
from .operator.facts import OperatorFacts


class _OptionalCordon(TypedDict, total=False):
    rollout: str | None  # the ID of the rollout that cordoned the node
    waiting: bool  # it only lets jobs finish: nothing on the node has been disturbed


class Cordon(_OptionalCordon):
    """Our annotation on a node that we cordoned."""

    since: str  # ISO 8601, UTC
    holder: str
    allocatable: dict[str, int]  # nvidia.com/* before the drain
    failure: str | None  # why the node was left cordoned


class Deferral(TypedDict):
    """Why the node's last drain was given up."""

    since: str  # the first of the consecutive blocked drains
    reason: str


class _OptionalNode(TypedDict, total=False):
    devices: int  # GPUs in its ResourceSlices, where it has any
    stale_failure: str | None  # the failure in a stale cordon annotation
    driver_upgrade: Literal["pending", "active", "failed"]  # by the GPU Operator's own controller


class ClusterNode(_OptionalNode):
    name: str
    boot_id: str
    addresses: list[str]
    ready: bool
    unschedulable: bool
    cordon: Cordon | None  # None with `unschedulable` means that the cordon is someone else's
    gpu_node: bool
    labels: dict[str, str]
    allocatable: dict[str, int]  # nvidia.com/*
    kubelet: str
    runtime: str  # containerd://1.7.24
    os_image: str
    pods: int  # that a drain would evict; both counts are 0 unless the drain forecast was gathered
    gpu_pods: int
    stale_mark: bool  # someone else uncordoned it; `node_maintenance` with state=released cleans up what is left
    deferred: Deferral | None


class DrainBlocker(TypedDict):
    kind: Literal["budget", "several-budgets", "job", "bare-pod", "empty-dir", "no-room"]
    pod: str  # namespace/name
    budgets: list[str]  # namespace/name


class Workload(TypedDict):
    """The pods of one controller or distributed job that run on GPU nodes, and that a drain has to deal with."""

    name: str  # Kind/namespace/name
    job: bool
    selected: bool  # by the selector of pods to wait for
    pods: dict[str, int]  # by node name
    gpus: dict[str, int]  # by node name, where it holds any


class Request(TypedDict):
    by: str
    since: str


class _OptionalControl(TypedDict, total=False):
    silent_seconds: int  # since the holder last renewed the Lease; only there once it has missed renewals


class Control(_OptionalControl):
    """What the Lease says of the cluster's rollouts."""

    holder: str  # empty where none is running
    since: str | None
    paused: Request | None
    aborted: Request | None


class _OptionalFacts(TypedDict, total=False):
    workloads: list[Workload]  # read with the drain forecast
    rollout: Control


class ClusterFacts(_OptionalFacts):
    schema: int
    uid: str  # of the kube-system namespace
    server: str
    kubernetes: str
    nodes: dict[str, ClusterNode]
    drain: dict[str, list[DrainBlocker]]  # by node name; nodes that would drain freely are left out
    addons: dict[str, str]  # versions by component name
    operator: OperatorFacts | None
    prometheus: list[str]  # the Prometheus operator's kinds that the cluster serves; read with the operator
    problems: list[Problem]
