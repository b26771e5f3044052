"""The baseline: a node's health when it was last staged. It is kept on the node, so it outlives the run."""

from __future__ import annotations

import json
from typing import cast

from ...errors import RolloutError
from ..facts import GpuHealth, Health, HealthBaseline, RdmaPort
from ..host import STATE_DIR, Host
from ..journal.store import departure

BASELINE = f"{STATE_DIR}/health.json"

_SCHEMA = 1
_MAX_BYTES = 2**20
_TEXT, _COUNT = (str, type(None)), (int, type(None))
_GPU = {
    **dict.fromkeys(GpuHealth.__annotations__, _COUNT),
    **dict.fromkeys(("address", "uuid"), str),
    **dict.fromkeys(("ecc_threshold_exceeded", "remap_pending", "remap_failed", "idle"), bool),
    "recovery_action": _TEXT,
    "fabric_faults": [str],
}
_PORT = {
    **dict.fromkeys(RdmaPort.__annotations__, str),
    "port": int,
    "address": _TEXT,
    "rate": (float, *_COUNT),
    "interface_down": bool,
}
_SHAPE = {"schema": int, "held": bool, "gpus": [_GPU], "ports": [_PORT]}


def load_baseline(host: Host) -> HealthBaseline | None:
    if not host.exists(BASELINE):
        return None
    if host.path(BASELINE).stat().st_size > _MAX_BYTES:
        raise _damaged("it is larger than 1 MiB")
    try:
        document = json.loads(host.path(BASELINE).read_bytes())
    except (ValueError, RecursionError):
        raise _damaged("it is not valid JSON") from None
    if place := departure(document, _SHAPE, "baseline"):
        raise _damaged(f"{place} is missing or wrong")
    if document.pop("schema") != _SCHEMA:
        raise RolloutError(f"{BASELINE} is not of schema {_SCHEMA}.", "Use the gpufleet.rollout that wrote it.")
    return cast(HealthBaseline, document)


def baseline_of(health: Health, earlier: HealthBaseline | None) -> HealthBaseline:
    """Where no GPU could be read, as under a driver that does not match its libraries, the earlier GPUs stay."""
    return HealthBaseline(
        gpus=health["gpus"] or (earlier["gpus"] if earlier else []), ports=health["ports"], held=False
    )


def save_baseline(host: Host, baseline: HealthBaseline) -> None:
    host.write(BASELINE, json.dumps({"schema": _SCHEMA, **baseline}, indent=1, sort_keys=True) + "\n")


def _damaged(why: str) -> RolloutError:
    return RolloutError(
        f"The health baseline {BASELINE} is damaged: {why}.", "Delete it to accept the node's links as they are now."
    )
