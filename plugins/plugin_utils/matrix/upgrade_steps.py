"""The upgrade steps that one component's vendor supports, whatever else is in the stack."""

from __future__ import annotations

from itertools import pairwise

from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, finding
from ...module_utils.version import Version
from .lifecycle import sentence
from .model import Component

MAX_UNLISTED_LINES = 24
_POLICIES = {
    "next_line": "one minor version at a time",
    "next_line_or_lts": "one minor version at a time, or from one LTS version to the next",
}


def unsupported_step_id(component: Component) -> str:
    return f"{component.slug}-unsupported-hop"


def unsupported_step(component: Component, start: Version, end: Version) -> Finding:
    message = (
        f"{component.label(start)} to {end} is not a supported upgrade step: {component.title} only goes up,"
        f" {_POLICIES[component.hops]}."
    )
    if start < end and component.is_older_than_data(start):
        message += f" The matrix does not list the minor versions before {component.oldest.version}."
    fix = (
        "Choose another target, add the missing minor versions in a matrix overlay, or waive"
        f" {unsupported_step_id(component)} to go to the target directly."
    )
    return finding(unsupported_step_id(component), "error", component.key, "", sentence(message), fix, component.source)


def _counts_by_one(component: Component) -> bool:
    """True for 1.35, 1.36, 1.37. False for calendar versions, whose unlisted minor versions cannot be guessed."""
    known = [line.parts for line in component.lines]
    return component.line_fields == 2 and all(b[0] > a[0] or b[1] == a[1] + 1 for a, b in pairwise(known))


def _lines_between(component: Component, start: Version, end: Version) -> list[Version]:
    """The minor versions from `start` to `end`. Unlisted ones are filled in if the component numbers them by one."""
    lines = {start, end, *(line for line in (*component.lines, *component.unreviewed) if start < line < end)}
    if _counts_by_one(component):
        for low, high in pairwise(sorted(lines)):
            major = low.parts[0]
            minors = range(low.parts[1] + 1 if major == high.parts[0] else high.parts[1], high.parts[1])
            if len(minors) > MAX_UNLISTED_LINES:
                raise RolloutError(
                    sentence(f"{component.label(low)} and {high} are too far apart for an upgrade path."),
                    "Check both versions.",
                )
            lines.update(Version((major, minor), f"{major}.{minor}") for minor in minors)
    return sorted(lines)


def supported_steps(component: Component, start: Version, end: Version) -> dict[Version, list[Version]]:
    """Maps each version between `start` and `end` to the versions that may follow it, with the longest step first."""
    first, last = start.head(component.line_fields), end.head(component.line_fields)
    if component.hops == "any" or first == last:
        return {start: [end]}
    if last < first or (component.is_older_than_data(start) and not _counts_by_one(component)):
        return {start: []}
    lines = _lines_between(component, first, last)
    # An intermediate step goes to the newest listed release, if there is one, because Helm needs an exact version.
    stops = {line: release.version if (release := component.newest_release(line)) else line for line in lines}
    stops.update({first: start, last: end})
    steps = {stops[line]: [stops[following]] for line, following in pairwise(lines)}
    if component.hops == "next_line_or_lts":
        lts = [line for line in lines if line in component.lines and component.lines[line].kind == "lts"]
        for line, following in pairwise(lts):
            if stops[following] not in steps[stops[line]]:
                steps[stops[line]].insert(0, stops[following])
    return steps


def step_reason(component: Component, start: Version | None, end: Version, is_last: bool, is_waived: bool) -> str:
    """Says why this step is in the path, and which breaking changes to check before it."""
    if start is None:
        reason = "First install."
    elif is_waived:
        reason = f"The vendor does not support this direct step, but {unsupported_step_id(component)} is waived."
    else:
        reason = "The target." if is_last else sentence(f"{component.title} upgrades {_POLICIES[component.hops]}.")
    if component.lines and not component.lines_of(end):
        reason += " " + sentence(f"{component.label(end)} is unknown to the matrix.")
    crossed = [line for line in component.lines.values() if start and start.head(2) < line.version <= end.head(2)]
    return " ".join([reason, *(change for line in crossed for change in line.changes)])
