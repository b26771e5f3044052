"""The record of a change that has not passed verification, so that the run after an interrupted one verifies it."""

from __future__ import annotations

from collections.abc import Collection

from ..client import Kube, api_path
from .names import NAME_PREFIX, PART_LABEL
from .values import lookup

_NAME = f"{NAME_PREFIX}unverified-change"


class Unverified:
    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube = kube
        self._path = api_path("v1", "configmaps", namespace, _NAME)

    def exempt(self) -> list[str] | None:
        """The nodes that did not work before that change. None where there is no such change."""
        found = self._kube.find(self._path)
        return None if found is None else str(lookup(found, "data.excused") or "").split()

    def save(self, exempt: Collection[str]) -> None:
        metadata = {"name": _NAME, "labels": {PART_LABEL: "verification"}}
        data = {"excused": "\n".join(sorted(exempt))}
        record = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        self._kube.apply(self._path, record, force=True)

    def delete(self) -> None:
        self._kube.delete(self._path)
