"""One Node under maintenance: conflict-checked changes, their simulation in check mode, and Events."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Callable

from ..errors import RolloutError
from . import operands
from .client import FIELD_MANAGER, ApiError, Conflict, Json, Kube, api_path
from .clock import timestamp
from .lease import LeaseLost
from .node_annotations import CORDON, CordonAnnotation, is_cordoned, our_cordon, read_cordon_annotation
from .pods import Pod, is_ready, nvidia_resources, pods_on

_MAX_CONFLICTS = 20


class ManagedNode:
    def __init__(self, kube: Kube, name: str, check_mode: bool = False) -> None:
        self.kube = kube
        self.name = name
        self.check_mode = check_mode
        self.changed = False
        self.warnings: list[str] = []
        self._path = api_path("v1", "nodes", name=name)
        self.raw = self._read()
        self._before = self._summary()

    def _read(self) -> Json:
        node = self.kube.find(self._path)
        if node is None:
            raise RolloutError(
                f"The cluster at {self.kube.server} has no node {self.name}.",
                "Check the name against `kubectl get nodes`, and that the kubeconfig is for this host's cluster.",
            )
        return node

    def refresh(self) -> None:
        """Reads the Node again, and raises if another run has taken it over.

        A task outlives a killed ansible-playbook, and must not undo the work of the run that resumes.
        """
        node = self._read()
        known, found = self.annotation, read_cordon_annotation(node)
        if known and found and known.holder != found.holder:
            raise RolloutError(
                f"Another run ({found.holder}) has taken over the maintenance of {self.name}.",
                "Let that run finish the node.",
            )
        self.raw = node

    @property
    def labels(self) -> Mapping[str, str]:
        return self.raw["metadata"].get("labels") or {}

    @property
    def boot_id(self) -> str:
        return str(self.raw.get("status", {}).get("nodeInfo", {}).get("bootID", ""))

    @property
    def allocatable(self) -> dict[str, int]:
        return nvidia_resources(self.raw.get("status", {}).get("allocatable"))

    @property
    def ready(self) -> bool:
        return is_ready(self.raw)

    @property
    def cordoned(self) -> bool:
        return is_cordoned(self.raw)

    @property
    def annotation(self) -> CordonAnnotation | None:
        return read_cordon_annotation(self.raw)

    @property
    def our_cordon(self) -> CordonAnnotation | None:
        return our_cordon(self.raw)

    def pods(self, label_selector: str | None = None) -> list[Pod]:
        return pods_on(self.kube, self.name, label_selector)

    def change(self, decide: Callable[[], Json | None]) -> bool:
        """Apply the patch that `decide` derives from the node; if the node has changed meanwhile, decide again."""
        for _attempt in range(_MAX_CONFLICTS):
            patch = decide()
            if patch is None:
                return False
            metadata = {**patch["metadata"], "resourceVersion": self.raw["metadata"]["resourceVersion"]}
            patch = {**patch, "metadata": metadata}
            try:
                self.raw = _merge_patch(self.raw, patch) if self.check_mode else self.kube.patch(self._path, patch)
            except Conflict:
                self.refresh()
            else:
                self.changed = True
                return True
        raise RolloutError(
            f"Node {self.name} could not be patched, because another client keeps changing it.", "Run again."
        )

    def restore_operands(self) -> None:
        for group in (operands.DRA_DRIVER, operands.CLIENTS):
            self._restore(group)

    def _restore(self, group: Collection[str]) -> None:
        def decide() -> Json | None:
            annotation = self.annotation
            paused = [label for label in annotation.paused if label in group] if annotation else []
            if not annotation or not paused:
                return None
            # A label that someone has set to something else since is left as it is.
            labels = dict.fromkeys(operands.labelled(self.labels, paused, operands.PAUSED), "true")
            return annotation_patch(
                replace(annotation, paused=[label for label in annotation.paused if label not in paused]), labels=labels
            )

        self.change(decide)

    def uncordon(self) -> bool:
        """Remove our annotation, and the cordon if it is ours. Returns whether it was."""
        is_own = False

        def decide() -> Json | None:
            nonlocal is_own
            if not self.annotation:
                return None
            is_own = self.our_cordon is not None
            return annotation_patch(None, cordoned=False if is_own else None)

        self.change(decide)
        return is_own

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Shown by `kubectl describe node`. An Event that cannot be written stops nothing."""
        if self.check_mode:
            return
        now = timestamp(self.kube.now())
        body = {
            "metadata": {"name": f"{self.name[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}"},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Node",
                "name": self.name,
                "uid": self.raw["metadata"]["uid"],
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:1000],
            "source": {"component": FIELD_MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self.kube.create(api_path("v1", "events", "default"), body)
        except Conflict:
            pass  # It was written, but the reply was lost.
        except (ApiError, LeaseLost) as error:
            self.warnings.append(f"The Event {reason} was not recorded on {self.name}. {error}")

    def result(self) -> Json:
        return {
            "changed": self.changed,
            "cordoned": self.cordoned,
            "diff": {"before": self._before, "after": self._summary()},
        }

    def _summary(self) -> Json:
        annotation = self.annotation
        return {
            "node": self.name,
            "cordoned": self.cordoned,
            "paused_operands": annotation.paused if annotation else [],
            "failure": annotation.failure if annotation else None,
        }


def annotation_patch(
    annotation: CordonAnnotation | None,
    *,
    cordoned: bool | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str | None] | None = None,
) -> Json:
    """A patch that writes or removes the cordon annotation, together with the changes that it describes."""
    metadata: Json = {"annotations": {CORDON: annotation.to_json() if annotation else None, **(annotations or {})}}
    if labels:
        metadata["labels"] = labels
    return {"metadata": metadata, **({} if cordoned is None else {"spec": {"unschedulable": cordoned or None}})}


def _merge_patch(target: Json, patch: Json) -> Json:
    """Applies a JSON merge patch as the API server would, for check mode."""
    result = dict(target)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merge_patch(result.get(key, {}), value) if isinstance(value, dict) else value
    return result
