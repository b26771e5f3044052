"""The ranges of other components that a release supports or recommends."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ...module_utils.findings import Finding, Severity, finding
from ...module_utils.version import Version
from .lifecycle import is_unlisted_release, sentence
from .model import Component, Line, Release
from .ranges import Range, Span
from .stack import undecided


class _Claim(NamedTuple):
    """A range, and which of its two bounds are known to apply to the version that is evaluated."""

    range: Range
    entry: Line | Release
    lower: bool = True
    upper: bool = True


def _claims(owner: Component, version: Version, other: str) -> list[_Claim]:
    """One claim for each release that `version` may mean.

    A new patch release has the range of its minor version. Beyond that, ranges only move up: a minor version newer
    than the data keeps the newest known lower bound, and an older one the oldest known upper bound.
    """
    lines = owner.lines_of(version)
    entries: list[Line | Release] = []
    lower = upper = True
    if owner.inherits_ranges(version):
        entries = [lines[0]]
    elif is_unlisted_release(owner, version):
        entries, upper = [lines[0]], False
    elif owner.is_newer_than_data(version):
        entries, upper = [owner.newest], False
    elif owner.is_older_than_data(version):
        entries, lower = [owner.oldest], False
    else:
        for line in lines:
            entries += [release for release in line.releases if version.covers(release.version)] or [line]
    return [_Claim(entry.supports[other], entry, lower, upper) for entry in entries if other in entry.supports]


def _is_broken(claim: _Claim, span: Span) -> bool | None:
    holds = claim.range.holds(span)
    if holds or not (claim.lower if claim.range.starts_after(span) else claim.upper):
        return False
    return None if holds is None else True


def evaluate_support(owner: Component, other: Component, versions: Mapping[str, Version]) -> list[Finding]:
    version, span = versions[owner.key], other.span(versions[other.key])
    verdicts = [(claim, _is_broken(claim, span)) for claim in _claims(owner, version, other.key)]
    claim = next((claim for claim, broken in reversed(verdicts) if broken is not False), None)
    if claim is None:
        return []
    owner_label, other_label = owner.label(version), other.label(versions[other.key])
    if claim.range.starts_after(span):
        id, component = f"{owner.slug}-needs-newer-{other.slug}", other.key
        fix = f"Upgrade {other.title} first, to a version in {claim.range}."
    else:
        id, component = f"{owner.slug}-too-old-for-{other.slug}", owner.key
        fix = owner.advice or _upgrade_owner(owner, version, other, span, other_label)
    if owner.inherits_ranges(version):
        fix += f" If the release notes of {version} give a wider range, add it in a matrix overlay."
    severity: Severity = "error" if claim.entry.verified else "warning"
    whose = "its range" if claim.entry.version == version else f"the range of {claim.entry.version}"
    if all(broken for _, broken in verdicts):
        message = sentence(f"{owner_label} does not support {other_label}: {whose} is {claim.range}.")
        return [finding(id, severity, component, "", message, fix, claim.entry.source)]
    doubt = f"{owner_label} may not support {other_label}: {whose} is {claim.range}."
    return [undecided(id, severity, component, doubt, claim.entry.source)]


def _upgrade_owner(owner: Component, version: Version, other: Component, span: Span, other_label: str) -> str:
    for line in owner.lines.values():
        entries: list[Line | Release] = [*line.releases] or [line]
        for entry in entries:
            supported = entry.supports.get(other.key)
            if entry.version > version and entry.verified and supported and supported.holds(span):
                return f"Upgrade {owner.title} to {entry.version} or later first."
    return f"No {owner.title} release in the matrix supports {other_label}. Stay within the range until one does."


def evaluate_recommendation(owner: Component, other: Component, versions: Mapping[str, Version]) -> list[Finding]:
    line = owner.line(versions[owner.key])
    advised = line.recommends.get(other.key) if line else None
    if line is None or advised is None or other.is_newer_than_data(versions[other.key]):
        return []
    holds = advised.holds(other.span(versions[other.key]))
    if holds:
        return []
    id, owner_label = f"{other.slug}-not-recommended-for-{owner.slug}", owner.label(line.version)
    source = owner.recommends_source or line.source
    if holds is None:
        return [undecided(id, "warning", other.key, f"for {owner_label}, {other.title} should be {advised}.", source)]
    message = sentence(f"{other.label(versions[other.key])} is not among the versions recommended for {owner_label}.")
    return [finding(id, "warning", other.key, "", message, f"Use {other.title} {advised}.", source)]
