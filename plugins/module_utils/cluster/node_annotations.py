"""The annotations that record our cordon and a deferred drain on a Node."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, TypedDict

from ..errors import RolloutError
from ..shape import shape_error
from .client import FIELD_MANAGER, Json
from .dra import DRA_GPU
from .facts import Deferral

CORDON = "rollout.gpufleet.io/cordon"
DEFERRED = "rollout.gpufleet.io/deferred"
SCHEMA = 1
# The field managers that the API server gives to changes whose author it no longer knows.
_UNKNOWN_MANAGERS = {"ancient-changes", "before-first-apply"}


@dataclass(frozen=True)
class CordonAnnotation:
    """The state of a node's maintenance.

    It is written in the same patch as each change that it describes, so that any later run can undo the change.
    """

    since: str
    holder: str
    allocatable: dict[str, int] = field(default_factory=dict)  # before the drain
    devices: int = 0  # published through DRA before the drain
    plugins: list[str] = field(default_factory=list)  # labels of the operands that offered those GPUs
    paused: list[str] = field(default_factory=list)  # labels of the operands that we paused
    waiting: bool = False  # the cordon only lets jobs finish: nothing has been disturbed yet
    drained: bool = False  # from here on the node may be half changed
    emptied: bool = False  # a drain has finished under this very cordon
    failure: str | None = None
    rollout: str | None = None  # the ID of the rollout that cordoned the node
    others: dict[str, Any] = field(default_factory=dict)  # a later release's fields, which are written back

    @classmethod
    def for_gpus(cls, gpus: Mapping[str, int]) -> CordonAnnotation:
        """A new annotation for a node with these counts of nvidia.com/* resources and of DRA devices."""
        allocatable = {resource: count for resource, count in gpus.items() if count and resource != DRA_GPU}
        return cls(since="", holder="", allocatable=allocatable, devices=gpus.get(DRA_GPU, 0))

    @property
    def gpus(self) -> dict[str, int]:
        return {**self.allocatable, DRA_GPU: self.devices}

    def to_json(self) -> str:
        document = {"schema": SCHEMA, **asdict(self)}
        document.update(document.pop("others"))
        return json.dumps(document)


class _Stored(TypedDict):
    """The fields that are needed to undo a cordon.

    Where another field is missing or wrong, the safe value is assumed.
    """

    since: str
    holder: str
    allocatable: dict[str, int]
    devices: int
    plugins: list[str]
    paused: list[str]


def read_cordon_annotation(node: Json) -> CordonAnnotation | None:
    """The node's cordon annotation, even if the node has been uncordoned since."""
    if CORDON not in node["metadata"].get("annotations", {}):
        return None
    stored = _document(node, CORDON)
    if not shape_error(stored, _Stored):
        failure, rollout = stored.get("failure"), stored.get("rollout")
        drained = stored.get("drained") is not False
        return CordonAnnotation(
            **{key: stored[key] for key in _Stored.__annotations__},
            waiting=stored.get("waiting") is True and not drained and failure is None,
            drained=drained,
            emptied=stored.get("emptied", drained) is True,
            failure=None if failure is None else str(failure),
            rollout=None if rollout is None else str(rollout),
            others={key: stored[key] for key in stored if key not in ("schema", *CordonAnnotation.__annotations__)},
        )
    name = node["metadata"]["name"]
    raise RolloutError(
        f"The annotation {CORDON} of node {name} is damaged, or from a newer release of this collection.",
        f"Use that release, or check the node and remove the annotation: kubectl annotate node {name} {CORDON}-",
    )


def is_cordoned(node: Json) -> bool:
    return bool(node.get("spec", {}).get("unschedulable"))


def other_cordon_managers(node: Json) -> list[str]:
    """The field managers, other than ours, that have set the node's current cordon."""
    managers = {
        entry.get("manager", "")
        for entry in node["metadata"].get("managedFields", ())
        if "f:unschedulable" in entry.get("fieldsV1", {}).get("f:spec", {})
    }
    return sorted(managers - _UNKNOWN_MANAGERS - {FIELD_MANAGER})


def our_cordon(node: Json) -> CordonAnnotation | None:
    """The cordon annotation, if the cordon is still the one that we set.

    The annotation alone does not show that: it survives `kubectl uncordon` and a new `kubectl cordon`.
    """
    annotation = read_cordon_annotation(node)
    return annotation if is_cordoned(node) and not other_cordon_managers(node) else None


def read_deferral(node: Json) -> Deferral | None:
    stored = _document(node, DEFERRED)
    return Deferral(since=str(stored["since"]), reason=str(stored.get("reason", ""))) if "since" in stored else None


def deferral_annotation(node: Json, now: str, reason: str) -> str:
    return json.dumps({"schema": SCHEMA, "since": now, **_document(node, DEFERRED), "reason": reason})


def _document(node: Json, annotation: str) -> Json:
    try:
        stored = json.loads(node["metadata"].get("annotations", {}).get(annotation, "{}"))
    except (ValueError, RecursionError):
        return {}
    return stored if isinstance(stored, dict) and stored.get("schema") == SCHEMA else {}
