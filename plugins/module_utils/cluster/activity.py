"""Reads what a running rollout polls: the GPU nodes, their pods, and the Lease."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import chain
from typing import Any, TypedDict

from .client import Json, Kube, connect
from .clock import seconds_between
from .control import read_control
from .dra import claimed_devices
from .facts import ClusterNode, Control
from .info import read_fleet
from .lease import DURATION_SECONDS, Lease
from .memory import without_cycle_collection
from .pods import RUNNING, Pod, pods_on, selected_pods


class LongPod(TypedDict):
    """A job's pod, or one that a selector of pods to wait for matches."""

    pod: str  # namespace/name
    workload: str
    job: bool
    selectors: list[str]
    age: float  # seconds


class Load(TypedDict):
    """What runs on a node, without the pods that stay through a drain."""

    pods: int
    gpus: int
    long_pods: list[LongPod]


class Activity(TypedDict):
    nodes: dict[str, ClusterNode]  # the GPU nodes, with only the labels that were asked for
    loads: dict[str, Load]
    control: Control
    held: bool  # the Lease is still this run's


@without_cycle_collection()
def read_activity(params: Mapping[str, Any], check_mode: bool) -> Activity:
    kube = connect(params, patience=DURATION_SECONDS)
    lease = Lease(kube, params["holder"], params["run_id"])
    if params["progress"] is not None and not check_mode:
        lease.publish(params["progress"])
    nodes = {name: node for name, node in read_fleet(kube, params["nodes"], []).nodes.items() if node["gpu_node"]}
    for node in nodes.values():
        node["labels"] = {key: node["labels"][key] for key in params["labels"] if key in node["labels"]}
    if (names := params["pods_on"]) is None:
        loads = _loads(kube, nodes, map(Pod, kube.list("/api/v1/pods", field_selector=RUNNING)), params["selectors"])
    else:
        loads = _loads(kube, names, chain.from_iterable(pods_on(kube, name) for name in names), params["selectors"])
    # The Lease is read last, so that any Node that `abort` has uncordoned is seen together with the abort request.
    return Activity(nodes=nodes, loads=loads, control=read_control(kube)[0], held=lease.status()["held"])


def publish_progress(params: Mapping[str, Any]) -> None:
    Lease(connect(params, patience=DURATION_SECONDS), params["holder"], params["run_id"]).publish(params["progress"])


def _loads(kube: Kube, names: Collection[str], pods: Iterable[Pod], selectors: Collection[str]) -> dict[str, Load]:
    loads = {name: Load(pods=0, gpus=0, long_pods=[]) for name in names}
    selected = {selector: selected_pods(kube, selector) for selector in selectors} if names else {}
    claimed, now = cache(lambda: claimed_devices(kube)), kube.now()
    for pod in pods:
        load = loads.get(pod.spec.get("nodeName", ""))
        if load is None or pod.finished or pod.stays:
            continue
        load["pods"] += 1
        load["gpus"] += sum(pod.gpus(claimed() if "resourceClaims" in pod.spec else {}).values())
        matching, is_job = [selector for selector, uids in selected.items() if pod.uid in uids], pod.is_job
        if is_job or matching:
            age = seconds_between(_start_of(pod.raw), now) or 0
            load["long_pods"].append(
                LongPod(pod=pod.key, workload=pod.workload, job=is_job, selectors=matching, age=round(age))
            )
    return loads


def _start_of(pod: Json) -> object:
    """When the pod started. A job may have been queued for a long time after it was created."""
    return pod.get("status", {}).get("startTime") or pod["metadata"].get("creationTimestamp")
