"""Validates the options of `node_maintenance`, and runs the step for its `state`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Callable

from ..errors import RolloutError
from .after_drain import leave_cordoned, resume_operands, return_to_service
from .client import Json, Kube, api_path
from .clock import Deadline
from .dra import DRA_GPU
from .drain import Drain, DrainOptions
from .leased import LeasedKube
from .managed_node import ManagedNode
from .node_annotations import CordonAnnotation
from .pods import NVIDIA

# Long enough for an API server to restart, also when that happens just as the task begins.
_PATIENCE_SECONDS = (10, 120)
_REGISTRATION_SECONDS = 30


def maintain(params: Mapping[str, Any], check_mode: bool, warn: Callable[[str], None]) -> Json:
    # Kubernetes lower-cases host names.
    name = params["name"].strip().lower()
    if not name:
        raise RolloutError("The option name is empty.", "Give the node's name as `kubectl get nodes` shows it.")
    allocatable = _counts(params["allocatable"] or {})
    options = _drain_options(params, allocatable)
    shortest, longest = _PATIENCE_SECONDS
    kube = LeasedKube(params, check_mode, patience=min(max(options.timeout, shortest), longest))
    is_absent = (options.recheck or params["cordon"]) and not _is_registered(kube, name, options.timeout)
    if is_absent and params["state"] == "drained":
        # No pod can be put on a Node that does not exist.
        return {"deferred": False, "msg": f"The cluster has no Node {name} at present."}
    node = ManagedNode(kube, name, check_mode)
    fresh = replace(CordonAnnotation.for_gpus(allocatable), holder=options.holder, rollout=options.rollout)
    steps: dict[str, Callable[[], Json]] = {
        "cordoned": lambda: Drain(node, replace(options, leave_waiting=True, only_cordon=True)).run(),
        "drained": lambda: Drain(node, options).run(),
        "resumed": lambda: resume_operands(node),
        "released": lambda: return_to_service(node, options.boot_id, allocatable, options.timeout),
        "failed": lambda: leave_cordoned(node, params["reason"] or "", fresh if params["cordon"] else None),
    }
    try:
        return steps[params["state"]]()
    finally:
        for warning in node.warnings:
            warn(warning)


def _is_registered(kube: Kube, name: str, timeout: float) -> bool:
    """Waits briefly for the Node to exist. A deleted Node comes back, uncordoned, when its kubelet next starts."""
    attempts = Deadline(min(timeout, _REGISTRATION_SECONDS)).attempts()
    return any(kube.find(api_path("v1", "nodes", name=name)) for _attempt in attempts)


def _drain_options(params: Mapping[str, Any], allocatable: Mapping[str, int]) -> DrainOptions:
    wait = params["wait_for"] or {"selector": None, "timeout": 0, "on_timeout": "block"}
    limits = {"timeout": params["timeout"], "job_timeout": params["job_timeout"], "wait_for.timeout": wait["timeout"]}
    for key, seconds in limits.items():
        if seconds < 0:
            raise RolloutError(f"{key} is {seconds}.", "Give a number of seconds, 0 or more.")
    return DrainOptions(
        holder=params["holder"] or "",
        boot_id=(params["boot_id"] or "").strip().lower(),
        timeout=params["timeout"],
        force=params["force"],
        evict_jobs=params["evict_jobs"],
        delete_emptydir_data=params["delete_emptydir_data"],
        wait_selector=(wait["selector"] or "").strip(),
        wait_timeout=wait["timeout"],
        evict_after_wait=wait["on_timeout"] == "evict",
        job_timeout=params["job_timeout"],
        leave_waiting=not params["wait"],
        time_limit=params["time_limit"],
        defer=params["defer"],
        pause_operands=params["pause_operands"],
        recheck=params["recheck"],
        earlier=allocatable,
        rollout=params["rollout"] or None,
    )


def _counts(allocatable: Mapping[str, Any]) -> dict[str, int]:
    for resource, count in allocatable.items():
        if not (resource.startswith(NVIDIA) or resource == DRA_GPU) or not str(count).strip().isdecimal():
            raise RolloutError(
                f"allocatable: {resource}: {count!r} is not a count of a GPU resource.",
                f"Write it like {{nvidia.com/gpu: 8}}, or {{{DRA_GPU}: 8}} for devices in ResourceSlices.",
            )
    return {resource: int(count) for resource, count in allocatable.items()}
