"""Objects in an API version that the target Kubernetes no longer serves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ...module_utils.cluster.scan.api_versions import RemovedApi
from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.version_range import VersionRange, since
from ...module_utils.findings import Finding, finding
from ...module_utils.phrases import some
from ...module_utils.version import Version, parse_version
from .wording import about_all, declared_in, if_reached

SOURCE = "https://kubernetes.io/docs/reference/using-api/deprecation-guide/"


@dataclass(frozen=True)
class Removal:
    api_version: str
    kind: str
    release: Version
    is_planned: bool  # that release is not out yet
    successor: str
    advice: str


@cache
def removals() -> dict[tuple[str, str], Removal]:
    """By API version and kind."""
    path = Path(__file__).with_name("data") / "removed_apis.yml"
    data: dict[str, Any] = yaml.safe_load(path.read_text(encoding="utf-8"))
    newest = parse_version(data["released"], "released")
    found = {}
    for name, entries in data["removed_in"].items():
        release = parse_version(name, "removed_in")
        for entry in entries:
            for kind in entry["kinds"]:
                removal = Removal(
                    entry["api"], kind, release, release > newest, entry.get("use", ""), entry.get("advice", "")
                )
                found[entry["api"], kind] = removal
    return found


def removed_api_queries() -> list[RemovedApi]:
    return [
        RemovedApi(
            api_version=each.api_version,
            kind=each.kind,
            removed_in=list(each.release.parts),
            has_successor=bool(each.successor),
        )
        for each in removals().values()
    ]


def _fix(removal: Removal, writers: str) -> str:
    if not removal.successor:
        return removal.advice or "Delete it before the upgrade. No other version serves these objects."
    who = "Update each of those clients, or the manifests that it applies," if writers else "Convert it"
    return f"{who} to {removal.successor}. {removal.advice}".rstrip()


def removed_api_findings(uses: Iterable[Json], version_range: VersionRange) -> Iterator[Finding]:
    """One finding for each object in manifests. In a live cluster, objects with the same writers share one finding."""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for use in uses:
        alike[use["api_version"], use["kind"], some(use["writers"]), use["origin"]].append(use["subject"])
    for (api_version, kind, writers, origin), subjects in alike.items():
        removal = removals()[api_version, kind]
        message = (
            f"Kubernetes {removal.release} {'is due to stop' if removal.is_planned else 'stopped'} serving {kind} in"
            f" {api_version}. That version is used for {some(subjects)}{f' by {writers}' if writers else ''}."
            f"{declared_in(origin)}"
        )
        item = finding(
            "api-version-removed", "error", "kubernetes", subjects[0], message, _fix(removal, writers), SOURCE
        )
        yield from if_reached(
            about_all(item, subjects), version_range.meets("kubernetes", since(*removal.release.parts))
        )
