"""Packages and transactions, whichever package manager they belong to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from ...version import Version, find_version


@dataclass(frozen=True)
class Package:
    name: str  # with its architecture where that is not the node's own: libc6:i386, glibc.i686
    version: str  # as the package manager writes it, epoch and revision included
    vendor: str = field(default="", compare=False)
    depends: str = field(default="", compare=False)  # with apt only
    provides: str = field(default="", compare=False)  # of an offered apt package
    complete: bool = field(default=True, compare=False)  # False where its installation was cut short

    @property
    def upstream(self) -> Version | None:
        return find_version(self.version)


@dataclass(frozen=True)
class Hold:
    """A hold, pin or exclusion on a package that gpufleet.rollout did not set."""

    name: str  # may be a glob
    allows: str  # a glob of package versions; empty allows no change
    where: str


@dataclass(frozen=True)
class Request:
    component: str  # its name
    install: Mapping[str, str | None]  # name: package version, or None for any
    remove: Sequence[str] = ()
    may_remove: Sequence[str] = ()  # globs of what else a conflict may take away; any other loss is refused
    prefer: Mapping[str, str] = field(default_factory=dict)  # the versions that dependencies must come at
    stream: str = ""  # a dnf module stream to switch to, where the repository has it: nvidia-driver:580-open
    # An installed package: those that take its place, and with it its manual or automatic mark.
    successors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    extras: Sequence[str] = ()  # those of `install` that are there only as successors


@dataclass(frozen=True)
class Transaction:
    request: Request
    install: Mapping[str, str]  # name: package version, dependencies included
    remove: Sequence[str]

    def outcome(self, before: Mapping[str, str]) -> dict[str, str]:
        """The versions in `before` once this has run."""
        return {**{name: version for name, version in before.items() if name not in self.remove}, **self.install}


@dataclass(frozen=True)
class Staged:
    """A transaction whose packages are on the node, with their signatures checked."""

    transaction: Transaction
    version: Version
    directory: str
    files: Mapping[str, str]  # package name: path
    settings: Mapping[str, str | None]  # path: text of the sources and keys that go live with it; None removes
    notes: Mapping[str, Any]  # the component's own
    changed: bool = False  # whether staging had to fetch anything


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def version_order(version: str) -> list[list[tuple[list[int], int]]]:
    """A sort key for package versions, by Debian's rules. rpm's agree for the versions that we meet."""
    epoch, rest = version.split(":", 1) if ":" in version else ("0", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "")
    return [
        [([*map(_weight, text), 0], int(digits or 0)) for text, digits in re.findall(r"(\D*)(\d*)", part)]
        for part in (epoch, upstream, revision)
    ]


def _weight(character: str) -> int:
    if character == "~":
        return -1
    return ord(character) if character.isalpha() else ord(character) + 256


def package_diff(
    before: Mapping[str, str], after: Mapping[str, str], pinned_before: Mapping[str, str], pinned_after: Iterable[str]
) -> dict[str, str]:
    """An Ansible diff of package versions and our pins."""

    def listing(versions: Mapping[str, str], pinned: set[str]) -> str:
        return "".join(f"{name} {versions[name]}{' (pinned)' * (name in pinned)}\n" for name in sorted(versions))

    return {
        "before_header": "packages",
        "after_header": "packages",
        "before": listing(before, {name for name in before if pinned_before.get(name) == before[name]}),
        "after": listing(after, set(pinned_after)),
    }
