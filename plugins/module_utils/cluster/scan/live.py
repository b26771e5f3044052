"""Feeds a survey from a live cluster, one page at a time, and applies the policy where asked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ..client import ApiError, Forbidden, Kube, NotFound, api_path
from ..memory import without_cycle_collection
from .collector import Collector, ListRequest
from .objects import Json, Kind
from .selinux.policy import apply_policy, policy_objects
from .survey import Survey
from .version_range import range_to


class _Reader:
    def __init__(self, kube: Kube, survey: Survey) -> None:
        self._kube = kube
        self._survey = survey
        self._outcomes: dict[ListRequest, ApiError | None] = {}
        self._unchecked: dict[ListRequest, dict[str, None]] = defaultdict(dict)

    def _paths(self, kind: Kind) -> dict[str, str]:
        """Where each served version of `kind` is, the preferred one first."""
        paths = {}
        for version in self._kube.groups().get(kind.group, []):
            api_version = f"{kind.group}/{version}".lstrip("/")
            for resource in self._kube.resources(api_version):
                if resource["kind"] == kind.name and "list" in resource.get("verbs", ["list"]):
                    paths[version] = api_path(api_version, resource["name"])
        return paths

    def _list(self, request: ListRequest, collector: Collector) -> None:
        paths = self._paths(request.kind)
        preferred = next(iter(paths), "")
        path = paths.get(request.kind.version or preferred)
        if path is None:
            return
        if request.fields or request.kind.version not in ("", preferred):
            for body in self._kube.list(path, field_selector=request.fields):
                self._survey.see(body, only=[collector])
            return
        whole = ListRequest(request.kind._replace(version=""))
        if whole not in self._outcomes:
            self._outcomes[whole] = None
            try:
                for body in self._kube.list(path):
                    self._survey.see(body)
            except ApiError as error:
                self._outcomes[whole] = error
        if refusal := self._outcomes[whole]:
            raise refusal

    def read(self, needs: Iterable[ListRequest], collector: Collector) -> None:
        for request in needs:
            try:
                self._list(request, collector)
            except NotFound:
                # Its CRD went away after discovery.
                continue
            except ApiError as error:
                if error.status == 401:
                    raise
                self._outcomes[request] = error
                if collector.title not in self._unchecked[request]:
                    self._unchecked[request][collector.title] = None
                    collector.miss(str(request.kind))

    def unreadable(self) -> list[Json]:
        return [
            {
                "kind": str(request.kind),
                "needed_by": list(titles),
                "cause": error.cause,
                "is_forbidden": isinstance(error, Forbidden),
            }
            for request, titles in self._unchecked.items()
            if (error := self._outcomes[request])
        ]


def _apply(kube: Kube, selinux: Json, mode: str, check_mode: bool) -> Json:
    """Applies the SELinux policy and returns its `changes`.

    If it was not applied, `obstacle` says why: unread, departing, or refused, with the server's `cause`.
    """
    changes: list[str] = []
    obstacle = "unread" if selinux["missed"] else "departing" if mode == "enforce" and selinux["departing"] else None
    try:
        if not obstacle:
            changes += apply_policy(kube, policy_objects(selinux["contracts"], mode == "warn"), check_mode)
    except ApiError as error:
        return {"changes": changes, "obstacle": "refused", "cause": error.cause}
    return {"changes": changes, "obstacle": obstacle}


@without_cycle_collection()
def scan_cluster(kube: Kube, params: dict[str, Any], check_mode: bool) -> Json:
    targets = {**(params["addons"] or {}), "kubernetes": params["kubernetes"]}
    version_range = range_to(targets, {"kubernetes": str(kube.get("/version").get("gitVersion"))})
    survey = Survey(version_range, params["rules"], params["nodes"] or {}, is_live=True)
    reader = _Reader(kube, survey)
    for collector in survey.collectors:
        reader.read(collector.needs(), collector)
    for collector in survey.collectors:
        reader.read(collector.needs_next(), collector)
        collector.ask(kube)
    survey.unreadable += reader.unreadable()
    survey.selinux.observed.read_from(params["selinux_metrics"] or [], params)
    result = survey.result()
    if params["policy"] == "none":
        return {"changed": False, "survey": result}
    applied = _apply(kube, result["selinux"], params["policy"], check_mode)
    return {"changed": bool(applied["changes"]), "survey": result, "applied": applied}
