"""Feeds a survey from a live cluster, one page at a time, and applies the policy where asked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ...errors import RolloutError
from ...findings import Finding, finding, unknown
from ...phrases import some
from ...version import find_version, parse_version
from ..client import ApiError, Forbidden, Kube, NotFound, api_path
from ..memory import without_cycle_collection
from .check import Check, Want
from .journey import Journey
from .objects import Json, Kind
from .selinux.observed import read_metrics
from .selinux.policy import apply_policy, policy_objects
from .survey import Survey


class _Reader:
    def __init__(self, kube: Kube, survey: Survey) -> None:
        self._kube = kube
        self._survey = survey
        self._outcomes: dict[Want, ApiError | None] = {}
        self._unchecked: dict[Want, dict[str, None]] = defaultdict(dict)

    def _paths(self, kind: Kind) -> dict[str, str]:
        """Where each served version of `kind` is, the preferred one first."""
        paths = {}
        for version in self._kube.groups().get(kind.group, []):
            api_version = f"{kind.group}/{version}".lstrip("/")
            for resource in self._kube.resources(api_version):
                if resource["kind"] == kind.name:
                    paths[version] = api_path(api_version, resource["name"])
        return paths

    def _list(self, want: Want, check: Check) -> None:
        paths = self._paths(want.kind)
        preferred = next(iter(paths), "")
        path = paths.get(want.kind.version or preferred)
        if path is None:
            return
        if want.fields or want.kind.version not in ("", preferred):
            for body in self._kube.list(path, field_selector=want.fields):
                self._survey.see(body, only=[check])
            return
        whole = Want(want.kind._replace(version=""))
        if whole not in self._outcomes:
            self._outcomes[whole] = None
            try:
                for body in self._kube.list(path):
                    self._survey.see(body)
            except ApiError as error:
                self._outcomes[whole] = error
        if refusal := self._outcomes[whole]:
            raise refusal

    def read(self, wants: Iterable[Want], check: Check) -> None:
        for want in wants:
            try:
                self._list(want, check)
            except NotFound:
                # Its CRD went away after discovery.
                continue
            except ApiError as error:
                if error.status == 401:
                    raise
                self._outcomes[want] = error
                if check.title not in self._unchecked[want]:
                    self._unchecked[want][check.title] = None
                    check.miss(str(want.kind))

    def problems(self) -> list[Finding]:
        findings = []
        for want, titles in self._unchecked.items():
            error = self._outcomes[want]
            message = (
                f"{want.kind} could not be read. Not fully checked: {some(titles)}. {error.cause if error else ''}"
            )
            grant = "Allow list on it: examples/rbac/cluster-audit.yaml has the role."
            fix = grant if isinstance(error, Forbidden) else "Run the audit again once the cluster serves it."
            findings.append(unknown("resource-unreadable", "kubernetes", str(want.kind), message, fix))
        return findings


def add_metrics(survey: Survey, locations: Iterable[str], access: dict[str, Any] | None) -> None:
    observed = survey.selinux.observed
    for location in locations:
        # A URL may carry a password or a token.
        name = location.partition("?")[0].rpartition("@")[2] if "://" in location else location
        try:
            observed.add_metrics(read_metrics(location, access), name)
        except RolloutError as error:
            message = f"The SELinux metrics at {name} could not be read. {error.cause}"
            survey.problems.append(unknown("selinux-metrics-unreadable", "selinux", name, message, error.fix))
        else:
            observed.read.append(name)


def journey_to(targets: Mapping[str, object], present: Mapping[str, str]) -> Journey:
    versions = {key: version for key, text in present.items() if (version := find_version(text))}
    return Journey(versions, {key: parse_version(value, key) for key, value in targets.items() if value is not None})


def _apply(kube: Kube, survey: Survey, result: Json, mode: str, check_mode: bool) -> list[str]:
    selinux = result["selinux"]
    changes: list[str] = []
    if survey.selinux.missed:
        cause = f"{some(survey.selinux.missed)} could not be read, so its contracts may be wrong."
        fix = "Grant the missing permissions, then run again."
    elif mode == "enforce" and selinux["departing"]:
        cause = f"it would refuse the next pods of {some(selinux['departing'])}."
        fix = "Resolve the conflicts first. Until then, apply it as warn."
    else:
        try:
            changes += apply_policy(kube, policy_objects(selinux["contracts"], mode == "warn"), check_mode)
        except ApiError as error:
            cause, fix = (
                error.cause,
                "Grant the permissions in docs/cluster-audit.md, or apply the policy file yourself.",
            )
        else:
            return changes
    message = f"The SELinux admission policy was not {'fully ' if changes else ''}applied: {cause}"
    result["findings"].append(finding("selinux-policy-not-applied", "error", "selinux", "cluster", message, fix))
    return changes


@without_cycle_collection()
def scan_cluster(kube: Kube, params: dict[str, Any], check_mode: bool) -> Json:
    targets = {**(params["addons"] or {}), "kubernetes": params["kubernetes"]}
    journey = journey_to(targets, {"kubernetes": str(kube.get("/version").get("gitVersion"))})
    survey = Survey(journey, params["rules"] or [], params["nodes"] or {}, is_live=True)
    reader = _Reader(kube, survey)
    # The add-on check comes first, and the versions that it finds decide what the others want.
    for check in survey.checks:
        reader.read(check.wants(), check)
    for check in survey.checks:
        reader.read(check.then_wants(), check)
        check.ask(kube)
    survey.problems += reader.problems()
    add_metrics(survey, params["selinux_metrics"] or [], params)
    result = survey.result()
    changes = [] if params["policy"] == "none" else _apply(kube, survey, result, params["policy"], check_mode)
    return {"changed": bool(changes), "policy_changes": changes, "survey": result}
