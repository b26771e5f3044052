"""The type of a finding, in which every check reports. plugin_utils/catalog lists their ids."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypedDict

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


class Waiver(TypedDict):
    id: str
    reason: str
    until: str | None


class _RequiredFields(TypedDict):
    id: str
    severity: Severity
    component: str
    subject: str
    message: str
    fix: str
    source: str


class Finding(_RequiredFields, total=False):
    waived: Waiver
    # Set where the finding says that something could not be read or evaluated.
    unknown: bool
    # Set where one finding stands for several subjects. `subject` is the first of them.
    subjects: list[str]


def finding(
    id: str,
    severity: Severity,
    component: str,
    subject: str,
    message: str,
    fix: str,
    source: str = "",
) -> Finding:
    return Finding(
        id=id, severity=severity, component=component, subject=subject, message=message, fix=fix, source=source
    )


def unknown(id: str, component: str, subject: str, message: str, fix: str, source: str = "") -> Finding:
    """Makes a finding for what could not be read or evaluated. It is a warning, and never a pass."""
    result = finding(id, "warning", component, subject, message, fix, source)
    result["unknown"] = True
    return result


def is_blocking(item: Finding) -> bool:
    return item["severity"] == "error" and "waived" not in item


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda item: ("waived" in item, SEVERITIES.index(item["severity"]), item["id"]))
