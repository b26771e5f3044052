"""The matrix once it is loaded and validated.

Fields have the names of the data's keys. A *line*, as in the key `lines`, is a minor version (1.36) or a driver branch
(580). Messages say "minor version" or "branch".
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from ...module_utils.findings import Severity
from ...module_utils.version import Version, parse_version
from .gpus import Gpu, GpuTable
from .inputs import read_choice
from .ranges import Range, Span, at_least, span_of

_DECORATION = re.compile(r"^[vr]\s+|\.[x*]$", re.IGNORECASE)

# The keys of a stack that are not versions, with the values that each takes. `gpu` is the one other key.
SWITCH = ("true", "false")
SETTINGS: Mapping[str, tuple[str, ...]] = {
    "mode": ("device_plugin", "dra"),
    "mig": ("none", "single", "mixed"),
    "gds": SWITCH,
    "cdi": SWITCH,
    "cdmm": SWITCH,
    "cuda_ptx": SWITCH,
    "cuda_forward_compat": SWITCH,
}


@dataclass(frozen=True)
class Release:
    """One exact version of a line. It is listed only where versions differ in what they support or bundle."""

    version: Version
    supports: Mapping[str, Range]
    bundles: Mapping[str, str]
    native_driver: Version | None
    released: date | None
    verified: bool
    # False where only a feed lists it, so nobody has read its own support ranges.
    reviewed: bool
    # False where `bundles` comes from third parties, and was not read from the chart.
    from_chart: bool
    source: str


@dataclass(frozen=True)
class Line:
    """A minor version, or a driver branch."""

    version: Version
    kind: str  # regular, lts, production or feature
    status: str  # supported, deprecated or ended; a date in end_of_life overrules it
    end_of_life: date | None
    planned: bool
    released: date | None
    latest: Version | None
    floor: Version | None
    install_floor: Version | None
    supports: Mapping[str, Range]
    recommends: Mapping[str, Range]
    releases: tuple[Release, ...]
    events: tuple[tuple[date, str], ...]
    changes: tuple[str, ...]
    modules: tuple[str, ...]
    native_driver: Version | None
    minor_driver: Version | None
    verified: bool
    reviewed: bool
    source: str
    checked: date

    def has_ended(self, as_of: date) -> bool:
        return as_of > self.end_of_life if self.end_of_life else self.status == "ended"


@dataclass(frozen=True)
class Advisory:
    name: str
    affected: Range
    score: str
    source: str


@dataclass(frozen=True)
class Component:
    key: str
    title: str
    line_fields: int
    hops: str  # the supported upgrade steps: any, next_line or next_line_or_lts
    end_of_life_severity: Severity
    advisory_severity: Severity
    advice: str
    # Distributions fix its vulnerabilities without changing its version.
    backports: bool
    install_floor: Version | None
    lines: Mapping[Version, Line]  # oldest first
    # Lines that only a feed lists. They have dates and releases; for all else they count as newer than the data.
    unreviewed: Mapping[Version, Line]
    advisories: tuple[Advisory, ...]
    cdi_schemas: Mapping[Version, Version]
    minimum_drivers: Mapping[Version, Version]
    recommends_source: str
    source: str
    checked: date

    @cached_property
    def slug(self) -> str:
        return self.key.replace("_", "-")

    @property
    def line_noun(self) -> str:
        """What a message calls a line of this component."""
        return "branch" if self.line_fields == 1 else "minor version"

    @cached_property
    def partners(self) -> list[str]:
        """The components for which any line or release of this one gives a range."""
        tables = [table for line in self.lines.values() for table in (line.supports, line.recommends)]
        tables += [release.supports for line in self.lines.values() for release in line.releases]
        return sorted({key for table in tables for key in table})

    @cached_property
    def _by_parts(self) -> dict[tuple[int, ...], Line]:
        return {version.parts: line for version, line in self.lines.items()}

    @cached_property
    def newest(self) -> Line:
        return self.lines[max(self.lines)]

    @cached_property
    def oldest(self) -> Line:
        return self.lines[min(self.lines)]

    def label(self, version: Version) -> str:
        """`Kubernetes 1.36`, `driver R580`."""
        return f"{self.title} {'R' if self.line_fields == len(version.parts) == 1 else ''}{version}"

    def read(self, value: object, key: str) -> Version:
        """A user's version. An unquoted number is taken only where it cannot have lost a zero."""
        if isinstance(value, Version):
            return value
        if isinstance(value, float) and self._is_unambiguous(value):
            value = str(float(value))
        elif isinstance(value, str):
            # A Node gives its runtime as containerd://2.3.4.
            value = _DECORATION.sub("", value.strip().removeprefix(f"{self.title.lower()}://"))
        return parse_version(value, key)

    def _is_unambiguous(self, number: float) -> bool:
        whole, _, fraction = str(float(number)).partition(".")
        if not (whole.isdigit() and fraction.isdigit()):
            return False
        if self.line_fields == 1:
            # A driver's second field has up to three digits: 550.12 may have been 550.120.
            return len(fraction) == 3
        if len(fraction) > 1 or fraction == "0":
            return True
        known = {version.parts[:2] for version in (*self.lines, *self.cdi_schemas)}
        major, minor = int(whole), int(fraction)
        if (major, minor * 10) in known:
            return False
        return (major, minor) in known or minor * 10 > max((parts[-1] for parts in known), default=99) + 10

    def line(self, version: Version) -> Line | None:
        return self._by_parts.get(version.parts[: self.line_fields])

    def listed_line(self, version: Version) -> Line | None:
        """Like `line`, but also one that only a feed lists."""
        return self.line(version) or self.unreviewed.get(version.head(self.line_fields))

    def lines_of(self, version: Version) -> list[Line]:
        """The known lines that `version` may mean: one at most, unless it is a bare major version."""
        if len(version.parts) < self.line_fields:
            return [line for line in self.lines.values() if version.covers(line.version)]
        line = self.line(version)
        return [line] if line else []

    def is_newer_than_data(self, version: Version) -> bool:
        return bool(self.lines) and version.parts[: self.line_fields] > self.newest.version.parts

    def is_older_than_data(self, version: Version) -> bool:
        return bool(self.lines) and span_of(version).end <= span_of(self.oldest.version).start

    def span(self, version: Version) -> Span:
        """The versions that `version` may mean. A branch starts at its security floor: nothing lower is installed."""
        line = self._by_parts.get(version.parts)
        span = span_of(version)
        return Span(span_of(line.floor).start, span.end) if line and line.floor else span

    def newest_release(self, version: Version) -> Release | None:
        """The listed release that `version` names or, for a line, its newest."""
        line = self.listed_line(version)
        releases = [release for item in ([line] if line else self.lines_of(version)) for release in item.releases]
        return next((release for release in reversed(releases) if version.covers(release.version)), None)

    def inherits_ranges(self, version: Version) -> bool:
        """Whether this is a patch release that is newer than every reviewed one, on a line that lists its releases."""
        line = self.line(version)
        if line is None or version == line.version or not any(release.bundles for release in line.releases):
            return False
        if release := self.newest_release(version):
            return not release.reviewed and release.supports == line.supports
        return all(release.version < version for release in line.releases if release.reviewed)

    def first_patched(self, version: Version) -> Version | None:
        """The first release that fixes every advisory which `version` may have. None if no fix is known or needed."""
        fixes = [fix for advisory in self.advisories if (fix := advisory.affected.first_outside(span_of(version)))]
        if not fixes:
            return None
        # A fix that is on a later line may itself have an advisory that `version` predates.
        fix = max(fixes)
        return self.first_patched(fix) or fix


@dataclass(frozen=True)
class Rule:
    """A finding for stacks that match every condition."""

    id: str
    severity: Severity
    component: str
    versions: Mapping[str, Range]
    settings: Mapping[str, tuple[str, ...]]
    absent: tuple[str, ...]
    message: str
    fix: str
    source: str
    checked: date


@dataclass(frozen=True, eq=False)
class Matrix:
    components: Mapping[str, Component]
    rules: tuple[Rule, ...]
    gpus: GpuTable
    warn_days: int
    stale_days: int
    open_modules_from: Version

    def component(self, key: str) -> Component:
        return self.components.get(key) or self.components[read_choice(key, self.components, "component")]

    def lines(self, component: str) -> list[Line]:
        """The known lines or branches, oldest first."""
        return list(self.component(component).lines.values())

    def gpu(self, name_or_pci_id: object) -> Gpu | None:
        return self.gpus.find(name_or_pci_id)

    def operator_release(self, version: object) -> Version | None:
        """The exact chart version for an exact or minor GPU Operator version. None if the matrix does not list one."""
        release = self._operator_release(version)
        return release.version if release else None

    def operator_components(self, version: object) -> dict[str, str]:
        """What that chart installs by default; a line means its newest release. Empty if it is not listed."""
        release = self._operator_release(version)
        return dict(release.bundles) if release else {}

    def _operator_release(self, version: object) -> Release | None:
        operator = self.components["gpu_operator"]
        return operator.newest_release(operator.read(version, "gpu_operator"))


def highest_at(table: Mapping[Version, Version], version: Version) -> Version | None:
    """The value of the last key at or below `version`, in a table that is sorted by key."""
    return next((value for since, value in reversed(list(table.items())) if at_least(version, since)), None)
