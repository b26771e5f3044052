"""Finds the objects that are written in an API version which Kubernetes removes."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TypedDict

from ..fields import entries, part, text
from .collector import Collector, ListRequest
from .objects import Item, Json, Kind, annotations_of
from .version_range import VersionRange, since
from .workloads import Owners

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# These field managers are upgraded with Kubernetes.
_BUILT_IN_MANAGERS = (
    "api-priority-and-fairness-",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
)


class RemovedApi(TypedDict):
    api_version: str
    kind: str
    removed_in: list[int]
    has_successor: bool  # another version serves the same stored objects


def _writers(item: Item, api_version: str) -> list[str]:
    """The clients that write this object in `api_version`.

    The server converts objects to the requested version, so only managedFields and the last applied configuration tell.
    """
    records = entries(part(item.body, "metadata"), "managedFields")
    managers = {text(record.get("manager")) for record in records if record.get("apiVersion") == api_version}
    try:
        applied = json.loads(text(annotations_of(item.body).get(_LAST_APPLIED)))["apiVersion"]
    except (ValueError, LookupError, TypeError, RecursionError):
        applied = None
    writers = sorted(manager for manager in managers if not manager.startswith(_BUILT_IN_MANAGERS))
    return writers or ["kubectl apply"] * (applied == api_version)


class ApiVersionCollector(Collector):
    key = "api_versions"
    title = "removed API versions"

    def __init__(self, version_range: VersionRange, owners: Owners, apis: Iterable[RemovedApi]) -> None:
        super().__init__(version_range, owners)
        self._apis: dict[Kind, list[RemovedApi]] = {}
        for api in apis:
            if version_range.meets(self.component, since(*api["removed_in"])) is not False:
                self._apis.setdefault(Kind(api["api_version"].partition("/")[0], api["kind"]), []).append(api)
        self.kinds = list(self._apis)
        self._uses: dict[tuple[str, str, str], Json] = {}

    def _is_ahead(self, api: RemovedApi) -> bool:
        return self.version_range.crosses(self.component, tuple(api["removed_in"]))

    def needs(self) -> Iterable[ListRequest]:
        """A version that the cluster does not serve is not listed, and no client can be using it."""
        return [
            ListRequest(kind._replace(version=api["api_version"].partition("/")[2]))
            for kind, apis in self._apis.items()
            for api in apis
            if self._is_ahead(api)
        ]

    def see(self, item: Item) -> None:
        for api in self._apis[item.kind]:
            api_version = api["api_version"]
            writers = _writers(item, api_version) if not item.origin and self._is_ahead(api) else []
            if writers or (item.body["apiVersion"] == api_version and (item.origin or not api["has_successor"])):
                use = {**item.described(), "api_version": api_version, "kind": api["kind"], "writers": writers}
                self._uses[str(item.ref), item.origin, api_version] = use

    def result(self) -> list[Json]:
        return list(self._uses.values())
