"""Keeps the Operator from replacing its pods by itself, from a change of its release until we have rolled every node.

The record is written before the labels and deleted after them, so any later run can finish what one has begun.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection

from ...errors import RolloutError
from ...shape import build
from ..client import Json, Kube, NotFound, api_path
from ..driver_upgrades import OWN_SKIP, SKIP, driver_upgrade, reassessment
from .facts import HoldRecord
from .gpu_nodes import gpu_nodes, labels_of
from .names import NAME_PREFIX, NODES, PART_LABEL
from .operand_pods import operands, outdated_nodes
from .values import merged
from .waiting import MORE_TIME, Pending, wait_until_none

_NAME = f"{NAME_PREFIX}held-upgrade"


class Hold:
    def __init__(self, kube: Kube, namespace: str, known: Collection[str] = ()) -> None:
        self._kube, self._namespace, self._known = kube, namespace, known
        self._path = api_path("v1", "configmaps", namespace, _NAME)

    def read(self) -> HoldRecord | None:
        found = self._kube.find(self._path)
        try:
            return build(HoldRecord, json.loads(found["data"]["hold"])) if found else None
        except (KeyError, TypeError, ValueError):
            raise RolloutError(
                f"ConfigMap {self._namespace}/{_NAME}, the record of a held upgrade, is damaged.",
                "Restore it, or delete it and run again with rollout_operator.",
            ) from None

    def save(self, record: HoldRecord) -> None:
        metadata = {"name": _NAME, "labels": {PART_LABEL: "hold"}}
        data = {"hold": json.dumps({"schema": 1, **record})}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        self._kube.apply(self._path, body, force=True)

    def begin(self, record: HoldRecord, timeout: float) -> None:
        self.save(record)
        for name, node in gpu_nodes(self._kube, self._known).items():
            if labels_of(node).get(SKIP) != "true":
                self._patch(name, {"metadata": {"labels": {SKIP: "true", OWN_SKIP: "true"}}})
        goal = "the GPU Operator to finish the driver upgrades that it has begun"
        wait_until_none(self._in_progress, timeout, goal, f"See the Operator's log. {MORE_TIME}")

    def end(self) -> bool:
        """Returns False, and leaves the hold in place, while a node has outdated pods."""
        if outdated_nodes(self._kube, operands(self._kube, self._namespace)):
            return False
        for node in self._kube.list(NODES):
            patch = reassessment(labels_of(node)) or {}
            if OWN_SKIP in labels_of(node):
                patch = merged(patch, {"metadata": {"labels": {SKIP: None, OWN_SKIP: None}}})
            if patch:
                self._patch(node["metadata"]["name"], patch)
        self._kube.delete(self._path)
        return True

    def _in_progress(self) -> list[Pending]:
        """The skip label only stops an upgrade that has not begun."""
        nodes = gpu_nodes(self._kube, self._known).items()
        return [Pending(name) for name, node in nodes if driver_upgrade(labels_of(node)) == "active"]

    def _patch(self, name: str, patch: Json) -> None:
        # An autoscaler may remove a node at any moment.
        with contextlib.suppress(NotFound):
            self._kube.patch(f"{NODES}/{name}", patch)
