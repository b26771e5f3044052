"""The baseline: a node's health when it was last staged. It is kept on the node, so it outlives the run."""

from __future__ import annotations

import json
from typing import cast

from ...errors import RolloutError
from ...shape import shape_error
from ..facts import Health, HealthBaseline
from ..host import STATE_DIR, Host

BASELINE = f"{STATE_DIR}/health.json"

_SCHEMA = 1
_MAX_BYTES = 2**20


class _Document(HealthBaseline):
    schema: int


def load_baseline(host: Host) -> HealthBaseline | None:
    if not host.exists(BASELINE):
        return None
    if host.path(BASELINE).stat().st_size > _MAX_BYTES:
        raise _damaged("it is larger than 1 MiB")
    try:
        document = json.loads(host.path(BASELINE).read_bytes())
    except (ValueError, RecursionError):
        raise _damaged("it is not valid JSON") from None
    if fault := shape_error(document, _Document):
        raise _damaged(fault)
    if document.pop("schema") != _SCHEMA:
        raise RolloutError(
            f"{BASELINE} is not of schema {_SCHEMA}.", "Use the release of gpufleet.rollout that wrote it."
        )
    return cast(HealthBaseline, document)


def baseline_of(health: Health, earlier: HealthBaseline | None) -> HealthBaseline:
    """Makes a baseline from a reading. If no GPU could be read, as after a driver mismatch, the earlier GPUs stay."""
    return HealthBaseline(
        gpus=health["gpus"] or (earlier["gpus"] if earlier else []), ports=health["ports"], held=False
    )


def save_baseline(host: Host, baseline: HealthBaseline) -> None:
    host.write(BASELINE, json.dumps({"schema": _SCHEMA, **baseline}, indent=1, sort_keys=True) + "\n")


def _damaged(why: str) -> RolloutError:
    return RolloutError(
        f"The health baseline {BASELINE} is damaged: {why}.", "Delete it to accept the node's links as they are now."
    )
