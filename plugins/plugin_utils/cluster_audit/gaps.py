"""What the audit could not read: lists that failed, and objects of the wrong shape."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.version_range import VersionRange
from ...module_utils.findings import Finding, unknown
from ...module_utils.phrases import some
from .rules import Rule
from .wording import about_all, declared_in


def unreadable_findings(survey: Json, rules: Iterable[Rule], version_range: VersionRange) -> Iterator[Finding]:
    decisive = {kind for rule in rules if rule.can_fail_the_run(version_range) for kind in survey[rule.key]["missed"]}
    for entry in survey["unreadable"]:
        message = f"{entry['kind']} could not be read. Not fully checked: {some(entry['needed_by'])}. {entry['cause']}"
        grant = "Grant permission to list this kind: examples/rbac/cluster-audit.yaml has the role."
        fix = grant if entry["is_forbidden"] else "Run the audit again once the cluster serves it."
        item = unknown("resource-unreadable", "kubernetes", entry["kind"], message, fix)
        if entry["kind"] in decisive:
            item["severity"] = "error"
        yield item


def malformed_findings(malformed: Iterable[Json]) -> Iterator[Finding]:
    by_detail: dict[str, list[Json]] = defaultdict(list)
    for entry in malformed:
        by_detail[entry["detail"]].append(entry)
    for detail, entries in by_detail.items():
        subjects = [entry["subject"] for entry in entries]
        message = f"Malformed and not fully checked, because {detail}: {some(subjects)}."
        message += declared_in(some(entry["origin"] for entry in entries if entry["origin"]))
        fix = "Correct the manifest. `kubectl apply --dry-run=server` names the field."
        yield about_all(unknown("object-malformed", "kubernetes", subjects[0], message, fix), subjects)
