"""The labels of the GPU Operator's upgrade controller, which cordons and empties a node for a new driver pod."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from .client import Json

STATE = "nvidia.com/gpu-driver-upgrade-state"
SKIP = "nvidia.com/gpu-driver-upgrade.skip"
# Our label on the nodes where we have set SKIP. Without it, SKIP was set by the site and is never removed.
OWN_SKIP = "rollout.gpufleet.io/set-skip-label"
# Where this annotation is not "true", a starting driver pod cordons and uncordons its node.
ENABLED = "nvidia.com/gpu-driver-upgrade-enabled"
_WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
_REQUIRED = "upgrade-required"

DriverUpgrade = Literal["pending", "active", "failed"]


def driver_upgrade(labels: Mapping[str, str]) -> DriverUpgrade | None:
    """The state of the controller's upgrade of this node, or None if there is none or it is skipped."""
    state = labels.get(STATE) or "upgrade-done"
    if state == _REQUIRED:
        return None if labels.get(SKIP) == "true" else "pending"
    return None if state == "upgrade-done" else "failed" if state == "upgrade-failed" else "active"


def reassessment(labels: Mapping[str, str]) -> Json | None:
    """The patch that makes the controller evaluate a node again, once its driver pod is current.

    Left at upgrade-required, the node would be cordoned and emptied all the same as soon as SKIP goes.
    """
    if labels.get(STATE) != _REQUIRED:
        return None
    return {"metadata": {"labels": {STATE: None}, "annotations": {_WAS_CORDONED: None}}}
