"""Evaluates one version by itself: whether it is known, still supported and patched."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from typing import TypedDict

from ...module_utils.findings import Finding, finding, unknown
from ...module_utils.phrases import some
from ...module_utils.version import Version
from .model import Component, Line, Matrix
from .ranges import at_least, span_of
from .stack import UNDECIDED, Stack, read_stack, undecided

ADD_TO_OVERLAY = "Update the collection, or check the vendor's notes and add it in a matrix overlay."
_AGE = ("-end-of-life", "-end-of-life-soon", "-deprecated", "-security-floor", "-cve")
_MAX_NAMED = 10


class Deadline(TypedDict):
    date: str
    component: str
    event: str


def sentence(text: str) -> str:
    """Capitalises a leading `driver` or `device plugin`. Names such as containerd stay in lower case."""
    return f"D{text[1:]}" if text.startswith(("driver ", "device ")) else text


def is_about_age(item: Finding) -> bool:
    """Whether this says that a version is old or unpatched, as opposed to not working with the rest of the stack."""
    return item["id"].removesuffix(UNDECIDED).endswith(_AGE)


def is_unlisted_release(component: Component, version: Version) -> bool:
    """Whether this release is missing from a minor version whose releases the matrix lists with their `bundles`."""
    line = component.line(version)
    if line is None or not any(release.bundles for release in line.releases):
        return False
    return component.newest_release(version) is None and not component.inherits_ranges(version)


def _unknown(component: Component, version: Version) -> Finding:
    message = sentence(f"{component.label(version)} is unknown to the matrix, so it could not be fully checked.")
    fix = component.advice or ADD_TO_OVERLAY
    return unknown(f"{component.slug}-unknown", component.key, "", message, fix, component.source)


def _unreviewed(component: Component, version: Version, line: Line) -> Finding:
    message = sentence(f"The matrix has the dates of {component.label(version)}, but not its support ranges.")
    return unknown(f"{component.slug}-unknown", component.key, "", message, ADD_TO_OVERLAY, line.source)


def _inherited(component: Component, version: Version, line: Line) -> Finding:
    message = (
        f"{component.label(version)} is newer than the matrix's support ranges, so it inherits those of {line.version}."
    )
    fix = "If its release notes give other ranges, add them in a matrix overlay."
    return finding(f"{component.slug}-ranges-inherited", "info", component.key, "", sentence(message), fix, line.source)


def evaluate_prerelease(component: Component, version: Version) -> Finding:
    message = f"This is a pre-release of {component.label(version)}, and may lack that release's fixes."
    return unknown(f"{component.slug}-unknown", component.key, "", message, "Use a final release.", component.source)


def _upgrade_advice(component: Component, version: Version, as_of: date, warn_days: int) -> str:
    if component.advice:
        return component.advice
    lasting = [
        line
        for line in component.lines.values()
        if line.version.parts > version.parts
        and line.verified
        and line.kind != "feature"
        and line.status == "supported"
        and (line.end_of_life is None or (line.end_of_life - as_of).days > warn_days)
    ]
    best = next((line for line in lasting if line.kind == "lts"), lasting[0] if lasting else None)
    return f"Upgrade to {component.label(best.version)} or later." if best else "Upgrade to a supported release."


def _support(matrix: Matrix, component: Component, version: Version, line: Line, as_of: date) -> list[Finding]:
    label = sentence(component.label(version.head(component.line_fields)))
    end = line.end_of_life
    severity = component.end_of_life_severity if line.verified else "warning"
    if line.has_ended(as_of):
        when = f" on {end}" if end and line.version.covers(version) else ""
        verb = "was due to reach" if line.planned else "reached"
        name, message = "end-of-life", f"{label} {verb} its end of life{when} and gets no more fixes."
    elif end and (end - as_of).days <= matrix.warn_days:
        verb = "is planned to reach" if line.planned else "reaches"
        name, severity, message = "end-of-life-soon", "warning", f"{label} {verb} its end of life on {end}."
    elif line.status == "deprecated":
        name, severity, message = "deprecated", "warning", f"{label} is deprecated."
    elif line.kind == "feature":
        name, severity = "feature-branch", "warning"
        message = f"{label} is a feature branch, with no promised support period."
    else:
        return []
    fix = _upgrade_advice(component, version, as_of, matrix.warn_days)
    return [finding(f"{component.slug}-{name}", severity, component.key, "", message, fix, line.source)]


def _floor(component: Component, version: Version, line: Line) -> list[Finding]:
    if line.floor is None or at_least(version, line.floor):
        return []
    id, label = f"{component.slug}-security-floor", sentence(component.label(version))
    fix = f"Install {line.floor} or a later version of that branch."
    if version == line.version:
        message = (
            f"{label} is not an exact version, so it is checked as {line.floor}, the security floor of that branch."
        )
        return [finding(id + UNDECIDED, "info", component.key, "", message, fix, line.source)]
    if version.covers(line.floor):
        return [
            undecided(
                id,
                "error",
                component.key,
                f"versions before {line.floor} lack the current security fixes.",
                line.source,
            )
        ]
    message = f"{label} is below {line.floor}, the first version of its branch with the current security fixes."
    return [finding(id, "error" if line.verified else "warning", component.key, "", message, fix, line.source)]


def _advisories(component: Component, version: Version) -> list[Finding]:
    verdicts = [(advisory, advisory.affected.holds(span_of(version))) for advisory in component.advisories]
    certain = [advisory for advisory, verdict in verdicts if verdict]
    named = certain or [advisory for advisory, verdict in verdicts if verdict is None]
    if not named:
        return []
    id, label, severity = f"{component.slug}-cve", component.label(version), component.advisory_severity
    patched = component.first_patched(version)
    last_fixed = max(named, key=lambda item: item.affected.first_outside(span_of(version)) or version)
    names = some((f"{item.name} (CVSS {item.score})" if item.score else item.name for item in named), _MAX_NAMED)
    if not certain:
        doubt = f"{label} has {names} {f'before {patched}' if patched else 'in some versions'}."
        return [undecided(id, severity, component.key, doubt, last_fixed.source)]
    fix = "No release with a fix is known. Follow the advisory."
    if patched:
        fix = f"Upgrade to {max(patched, component.install_floor or patched)} or later."
    if component.backports:
        fix += " A distribution's package may have the fixes under an older version: see its changelog."
    return [finding(id, severity, component.key, "", sentence(f"{label} has {names}."), fix, last_fixed.source)]


def _outside_the_data(matrix: Matrix, component: Component, version: Version, as_of: date) -> list[Finding]:
    if not component.lines:
        return []
    if component.is_older_than_data(version) and component.oldest.has_ended(as_of):
        return _support(matrix, component, version, component.oldest, as_of)
    if line := component.listed_line(version):
        return [_unreviewed(component, version, line), *_support(matrix, component, version, line, as_of)]
    return [_unknown(component, version)]


def evaluate_version(matrix: Matrix, component: Component, version: Version, as_of: date) -> list[Finding]:
    findings = _advisories(component, version)
    lines = component.lines_of(version)
    if not lines:
        return findings + _outside_the_data(matrix, component, version, as_of)
    line = lines[-1]
    if len({(item.has_ended(as_of), item.end_of_life) for item in lines}) > 1:
        doubt = f"the minor versions of {component.label(version)} reach their end of life on different dates."
        return [*findings, undecided(f"{component.slug}-end-of-life", "error", component.key, doubt, line.source)]
    release = component.newest_release(version)
    if component.inherits_ranges(version):
        findings.append(_inherited(component, version, line))
    if is_unlisted_release(component, version):
        findings.append(_unknown(component, version))
    elif len(lines) == 1 and not (release or line).verified:
        message = sentence(f"{component.label(version)} is in the matrix, but not confirmed by its vendor's pages.")
        fix = "Check the vendor's notes, then set verified: true for it in a matrix overlay."
        findings.append(unknown(f"{component.slug}-unverified", component.key, "", message, fix, line.source))
    return findings + _support(matrix, component, version, line, as_of) + _floor(component, version, line)


def evaluate_age(matrix: Matrix, stack: Stack, as_of: date) -> list[Finding]:
    """Returns one warning if the matrix's data for this stack is old."""
    checked = {}
    for key, version in stack.versions.items():
        component = matrix.components[key]
        # A retired project publishes nothing new, so its data cannot be out of date.
        if not (component.advice and component.lines and component.newest.has_ended(as_of)):
            checked[key] = min((line.checked for line in component.lines_of(version)), default=component.checked)
    oldest = min(checked, key=checked.__getitem__, default=None)
    if oldest is None or (as_of - checked[oldest]).days <= matrix.stale_days:
        return []
    message = (
        f"The matrix's source for {matrix.components[oldest].title} dates from {checked[oldest]}, so it may miss later"
        " support ranges and vulnerabilities."
    )
    fix = "Update the collection, or recheck the entries that you use and set their `checked` in a matrix overlay."
    return [finding("matrix-outdated", "warning", oldest, "", message, fix)]


def _dates(component: Component, version: Version, line: Line) -> set[tuple[date, str]]:
    dates = set(line.events)
    if line.end_of_life:
        label = sentence(component.label(version.head(component.line_fields)))
        dates.add((line.end_of_life, f"{label} reaches its end of life{' (planned)' if line.planned else ''}"))
    return dates


def deadlines(matrix: Matrix, stack: Mapping[str, object], as_of: date) -> list[Deadline]:
    """The ends of life and other events of this stack on or after `as_of`, soonest first."""
    due = []
    for key, version in read_stack(matrix, stack).versions.items():
        component = matrix.components[key]
        listed = component.listed_line(version)
        lines = [listed] if listed else component.lines_of(version)
        for line in lines:
            # A major version gets one date if all its minor versions end together, as Helm 3's do.
            together = all(other.end_of_life == line.end_of_life for other in lines)
            dates = _dates(component, version if together else line.version, line)
            due += [(day, key, event) for day, event in dates if day >= as_of]
    return [Deadline(date=day.isoformat(), component=key, event=event) for day, key, event in sorted(set(due))]
