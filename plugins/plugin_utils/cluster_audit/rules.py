"""Makes findings of the rules that are data: a resource, an expression, a range of versions and a message."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.rules import Query
from ...module_utils.cluster.scan.version_range import Spans, VersionRange
from ...module_utils.findings import Finding, Severity, finding, unknown
from ...module_utils.phrases import some
from .wording import about_all, declared_in, if_reached


@dataclass(frozen=True)
class Rule:
    query: Query
    is_shipped: bool
    errors: Spans | None  # where it is an error, whatever its severity
    severity: Severity
    message: str
    fix: str
    source: str

    @property
    def key(self) -> str:
        """The key of its result in the survey."""
        return f"rule {self.query['id']}"

    def applies(self, version_range: VersionRange) -> bool | None:
        return version_range.meets(self.query["component"], self.query["versions"])

    def severity_in(self, version_range: VersionRange) -> Severity:
        return "error" if self.errors and version_range.meets(self.query["component"], self.errors) else self.severity

    def can_fail_the_run(self, version_range: VersionRange) -> bool:
        """Whether a hit is an error. Such a rule also fails the run if it could not be evaluated."""
        return bool(self.applies(version_range)) and self.severity_in(version_range) == "error"


def rule_findings(rule: Rule, found: Json, version_range: VersionRange) -> Iterator[Finding]:
    id, component, applies = rule.query["id"], rule.query["component"], rule.applies(version_range)
    if applies is False:
        return
    for hit in found["hits"]:
        severity = rule.severity_in(version_range)
        if severity == "error" and hit["is_history"]:
            severity = "warning"
        message, fix = (words.replace("{match}", some(hit["matches"])) for words in (rule.message, rule.fix))
        message += (f" Found in {hit['place']}." if hit["place"] else "") + declared_in(hit["origin"])
        yield from if_reached(finding(id, severity, component, hit["subject"], message, fix, rule.source), applies)
    if failures := found["failures"]:
        subjects = [failure["subject"] for failure in failures]
        message = f"Rule {id} could not be evaluated on {some(subjects)}: a value has a type that it cannot handle."
        message += declared_in(some(failure["origin"] for failure in failures if failure["origin"]))
        fix = "Correct the objects, or give the expression a default for missing values, as in (field || '')."
        item = about_all(unknown("scan-rule-failed", component, subjects[0], message, fix), subjects)
        if rule.can_fail_the_run(version_range):
            item["severity"] = "error"
        yield item
