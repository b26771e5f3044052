"""What a site has changed in the release's objects without Helm, as NVIDIA's time-slicing guide does with kubectl.

Helm knows nothing of these edits, so an uninstall or a rollback drops them.
"""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from ...errors import RolloutError
from ..client import ApiError, Kube, api_path
from ..helm_releases import Release
from .helm import documents
from .names import NAME_PREFIX, PART_LABEL, Mode
from .values import merged, redact

# The kinds that hold settings: their plural, and the field with the settings.
_KINDS = {
    "ConfigMap": ("configmaps", "data"),
    "ClusterPolicy": ("clusterpolicies", "spec"),
    "GPUCluster": ("gpuclusters", "spec"),
    "NVIDIADriver": ("nvidiadrivers", "spec"),
}


class Edit(NamedTuple):
    path: str  # of the object
    keys: list[str]
    rendered: Any  # None where the chart does not set it
    edited: Any  # None where the site removed it; may be a secret


def find_edits(kube: Kube, release: Release) -> list[Edit]:
    edits: list[Edit] = []
    for item in documents(release.manifest):
        if item.get("kind") not in _KINDS:
            continue
        plural, field = _KINDS[item["kind"]]
        namespace = item["metadata"].get("namespace", release.namespace) if field == "data" else None
        path = api_path(item["apiVersion"], plural, namespace, item["metadata"]["name"])
        live, rendered = kube.find(path), item.get(field) or {}
        if live is None or live.get(field) == rendered:
            continue
        # A dry run adds the CRD's defaults, which are no edits. If it is refused, they are kept as if they were.
        with contextlib.suppress(ApiError):
            undo = [{"op": "add", "path": f"/{field}", "value": rendered}]
            rendered = kube.patch(path, undo, dry_run=True).get(field)
        edits += _differences(path, [field], rendered, live.get(field))
    return edits


def _differences(path: str, keys: list[str], rendered: Any, live: Any) -> Iterator[Edit]:
    if isinstance(live, dict) and isinstance(rendered or {}, dict):
        for key in sorted({*live, *(rendered or {})}):
            yield from _differences(path, [*keys, key], (rendered or {}).get(key), live.get(key))
    elif live != rendered:
        yield Edit(path, keys, rendered, live)


def apply_edits(kube: Kube, edits: Sequence[Edit]) -> bool:
    """Makes the edits again, except in fields for which the chart or the values now say something else.

    Returns whether any was missing.
    """
    changed = False
    for path in sorted({edit.path for edit in edits}):
        live, patch = kube.find(path), dict[str, Any]()
        for edit in edits:
            if edit.path == path and _value_at(live, edit.keys) == edit.rendered:
                patch = merged(patch, reduce(lambda value, key: {key: value}, reversed(edit.keys), edit.edited))
        try:
            if live and patch:
                kube.patch(path, patch)
                changed = True
        except ApiError as error:
            raise RolloutError(
                redact(error.cause, patch),
                "That patch restores settings that were made without Helm. Fix the cause, then run again.",
            ) from None
    return changed


def _value_at(item: Any, keys: Sequence[str]) -> Any:
    return reduce(lambda value, key: value.get(key) if isinstance(value, dict) else None, keys, item)


class SavedEdits:
    """One mode's edits, in a Secret that lasts from before Helm runs until that mode works with them again."""

    def __init__(self, kube: Kube, namespace: str, mode: Mode) -> None:
        self._kube = kube
        self._name = f"{NAME_PREFIX}{mode.replace('_', '-')}-edits"
        self._namespace = namespace
        self._path = api_path("v1", "secrets", namespace, self._name)

    def read(self) -> list[Edit]:
        secret = self._kube.find(self._path)
        try:
            return [Edit(*item) for item in json.loads(base64.b64decode(secret["data"]["edits"]))] if secret else []
        except (KeyError, TypeError, ValueError):
            raise RolloutError(
                f"Secret {self._namespace}/{self._name}, the record of settings made without Helm, is damaged.",
                "Restore it, or delete it and make those settings again.",
            ) from None

    def add(self, edits: Sequence[Edit]) -> None:
        """Adds to the saved edits. An interrupted run may have installed the mode without applying the earlier ones."""
        if edits:
            latest = {(edit.path, *edit.keys): edit for edit in (*self.read(), *edits)}
            metadata = {"name": self._name, "labels": {PART_LABEL: "edits"}}
            data = {"edits": base64.b64encode(json.dumps(list(latest.values())).encode()).decode()}
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
            self._kube.apply(self._path, secret, force=True)

    def delete(self) -> None:
        self._kube.delete(self._path)
