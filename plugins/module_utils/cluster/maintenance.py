"""From the options of `node_maintenance` to the step that they ask for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from ..errors import RolloutError
from .client import Json, connect
from .dra import DRA_GPU
from .drain import Drain, DrainOptions
from .managed_node import ManagedNode
from .pods import NVIDIA
from .release import fail, release, resume

# Long enough for an API server to restart, also when that happens just as the task begins.
_PATIENCE_SECONDS = (10, 120)


def maintain(params: Mapping[str, Any], check_mode: bool, warn: Callable[[str], None]) -> Json:
    # Kubernetes lower-cases host names.
    name = params["name"].strip().lower()
    if not name:
        raise RolloutError("name is empty.", "Give the node's name as `kubectl get nodes` shows it.")
    options = _drain_options(params)
    allocatable = _counts(params["allocatable"] or {})
    shortest, longest = _PATIENCE_SECONDS
    node = ManagedNode(connect(params, patience=min(max(options.timeout, shortest), longest)), name, check_mode)
    steps: dict[str, Callable[[], Json]] = {
        "drained": lambda: Drain(node, options).run(),
        "resumed": lambda: resume(node),
        "released": lambda: release(node, options.boot_id, allocatable, options.timeout),
        "failed": lambda: fail(node, params["reason"] or ""),
    }
    try:
        return steps[params["state"]]()
    finally:
        for warning in node.warnings:
            warn(warning)


def _drain_options(params: Mapping[str, Any]) -> DrainOptions:
    wait = params["wait_for"] or {"selector": None, "timeout": 0, "on_timeout": "block"}
    for key, seconds in (("timeout", params["timeout"]), ("wait_for.timeout", wait["timeout"])):
        if seconds < 0:
            raise RolloutError(f"{key} is {seconds}.", "Give a number of seconds, 0 or more.")
    return DrainOptions(
        holder=params["holder"] or "",
        boot_id=(params["boot_id"] or "").strip().lower(),
        timeout=params["timeout"],
        force=params["force"],
        delete_emptydir_data=params["delete_emptydir_data"],
        wait_selector=(wait["selector"] or "").strip(),
        wait_timeout=wait["timeout"],
        evict_after_wait=wait["on_timeout"] == "evict",
        defer=params["defer"],
    )


def _counts(allocatable: Mapping[str, Any]) -> dict[str, int]:
    for resource, count in allocatable.items():
        if not (resource.startswith(NVIDIA) or resource == DRA_GPU) or not str(count).strip().isdecimal():
            raise RolloutError(
                f"allocatable: {resource}: {count!r} is not a count of a GPU resource.",
                f"Write it like {{nvidia.com/gpu: 8}}, or {{{DRA_GPU}: 8}} for devices in ResourceSlices.",
            )
    return {resource: int(count) for resource, count in allocatable.items()}
