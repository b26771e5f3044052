"""Shows, pauses, resumes and aborts a rollout from outside its run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..errors import RolloutError
from .after_drain import return_to_service
from .client import Json, Kube, Unreachable, connect
from .control import read_control, request_by
from .facts import Cordon
from .info import read_fleet
from .lease import ABORTED, PAUSED, Lease, LeaseTaken, annotate, annotations_of, live_holder
from .leased import LeasedKube
from .managed_node import ManagedNode
from .node_annotations import CordonAnnotation

# For the operands of a partly drained node to come back. The Lease is renewed between nodes, and outlasts this.
_UNCORDON_SECONDS = 90


def run_rollout_command(params: Mapping[str, Any], check_mode: bool) -> Json:
    kube, state, holder = connect(params), params["state"], params["holder"]
    result: Json = {"changed": False, "uncordoned": [], "errors": []}
    if check_mode:
        pass
    elif state == "paused":
        request = request_by(kube, holder)
        result["changed"] = annotate(kube, lambda lease: {PAUSED: annotations_of(lease).get(PAUSED, request)})
    elif state == "resumed":
        result["changed"] = annotate(kube, lambda lease: {PAUSED: None})
    elif state == "aborted":
        result = _abort(kube, params)
    control, progress = read_control(kube)
    return {**result, "rollout": control, "progress": progress, "cordons": _cordons(kube)}


def _cordons(kube: Kube) -> dict[str, Cordon]:
    return {name: node["cordon"] for name, node in read_fleet(kube, (), []).nodes.items() if node["cordon"]}


def _abort(kube: Kube, params: Mapping[str, Any]) -> Json:
    """Requests an abort, and uncordons the unchanged nodes.

    It tries to take the Lease, because only a renewal tells a live run from one whose controller has died.
    """
    lease, request = Lease(kube, params["holder"], params["run_id"]), request_by(kube, params["holder"])
    asked = annotate(kube, lambda found: {ABORTED: request} if live_holder(kube, found) else {})
    try:
        lease.acquire()
    except LeaseTaken:
        # A run may have begun since the first request.
        annotate(kube, lambda found: {ABORTED: request} if live_holder(kube, found) else {})
        return {**_uncordon_unchanged(kube, None), "changed": True}
    try:
        result = _uncordon_unchanged(LeasedKube({**params, "under_lease": True}, check_mode=False), lease)
    finally:
        lease.release()
    return {**result, "changed": asked or bool(result["uncordoned"])}


def _uncordon_unchanged(kube: Kube, lease: Lease | None) -> Json:
    """Uncordons the nodes that a rollout has cordoned but not changed.

    Without the Lease, nodes that are being drained are left to the live run.
    """

    def is_unchanged(annotation: CordonAnnotation | None) -> bool:
        return (
            annotation is not None
            and not annotation.drained
            and annotation.failure is None
            and (annotation.waiting or lease is not None)
        )

    uncordoned, errors = [], []
    for name in _cordons(kube):
        if lease:
            lease.renew()
        try:
            node = ManagedNode(kube, name)
            if is_unchanged(node.our_cordon):
                return_to_service(node, None, None, _UNCORDON_SECONDS)
                uncordoned.append(name)
        except Unreachable:
            raise
        except RolloutError as error:
            errors.append(str(error))
    return {"uncordoned": uncordoned, "errors": errors}
