"""The driver builds on offer, and the packages that each would take on this node."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...errors import RolloutError
from ...version import Version
from ..facts import Flavor
from ..packages import Index, Package
from ..system import System
from .members import FAMILIES, hardware_entries, is_fabric, is_versioned, members, source_of, stem
from .module import boot_kernel
from .names import FLAVORED, FLAVORED_ON_UBUNTU, Names, Source, alternatives


@dataclass(frozen=True)
class Selection:
    """Package names, each with its version or None for any."""

    required: dict[str, str | None]
    optional: dict[str, str | None]
    successors: dict[str, str | None]  # of what is installed now
    lacking: list[str]


class Catalog:
    def __init__(self, index: Index, system: System, source: Source, names: Names, prebuilt: bool) -> None:
        self._index, self._system, self._names, self._prebuilt = index, system, names, prebuilt
        self._kernel = boot_kernel(system)
        self._installed = members(index.packages)
        self._flavored = FLAVORED_ON_UBUNTU if system.os["id"] == "ubuntu" else FLAVORED
        named = {name for entries in names.values() for entry in entries for name in self._globs(entry)}
        self._offered = index.offered(*FAMILIES, *sorted(named))
        self._builds: dict[Version, dict[str, Package]] = {}
        for name, builds in self._offered.items():
            for package in builds:
                if (
                    is_versioned(package)
                    and package.upstream
                    and _is_from(package, source)
                    and not _is_transitional(package)
                ):
                    self._builds.setdefault(package.upstream, {})[name] = package

    def versions(self, flavors: Iterable[Flavor]) -> list[Version]:
        """The builds that can be installed whole in one of these flavours, oldest first."""
        choices = list(flavors)
        return sorted(v for v in self._builds if any(not self.select(v, flavor).lacking for flavor in choices))

    def near_miss(self, wanted: Version, flavor: Flavor) -> RolloutError | None:
        """Why a version that the repositories seem to have cannot be installed."""
        for version in sorted(filter(wanted.covers, self._builds), reverse=True):
            selection = self.select(version, flavor)
            if selection.required:
                return RolloutError(
                    f"Driver {version} cannot be installed whole: no repository has a matching "
                    f"{', '.join(selection.lacking)}.{self._index.caveat}",
                    "Choose a version that has all its packages, or add them to your mirror.",
                )
        return None

    def pins(self, version: Version) -> dict[str, str]:
        """Dependencies are mostly `>=`, so without these the newest branch would come along."""
        return {name: package.version for name, package in self._builds[version].items()}

    def has(self, name: str) -> bool:
        return name in self._offered

    def select(self, version: Version, flavor: Flavor) -> Selection:
        names, branch = self._names, version.head(1)
        needed = [*names["common"], *names[flavor] * (not self._prebuilt), *hardware_entries(self._system, names)]
        required, lacking = self._pick(needed, version)
        optional, _absent = self._pick(names["optional"] + names["nvlink5_optional"] * self._system.nvlink5, version)
        for entry in names["nvlink5"] * self._system.nvlink5:
            options = alternatives(entry, branch)
            name = next(iter(self._index.packages.versions(options)), None) or next(filter(self.has, options), None)
            if name is None:
                lacking.append(options[0])
            elif name not in self._index.packages.installed():
                required[name] = None
        for entry in names[f"prebuilt_{flavor}"] * self._prebuilt:
            if not self._add_prebuilt(entry, version, required, optional):
                lacking.append(alternatives(entry, branch, self._kernel)[0])
        successors: dict[str, str | None] = {}
        taken = set(map(stem, required))
        for package in self._installed:
            successor = self._successor(package, version, flavor)
            if successor and stem(successor.name) not in taken:
                # A Fabric Manager that is installed is in use, whatever hardware we can see.
                (required if is_fabric(package.name) else successors)[successor.name] = successor.version
            elif not successor and is_fabric(package.name) and stem(package.name) not in map(stem, lacking):
                lacking.append(stem(package.name))
        return Selection(required, optional, successors, lacking)

    def _pick(self, entries: list[str], version: Version) -> tuple[dict[str, str | None], list[str]]:
        build = self._builds[version]
        found: dict[str, str | None] = {}
        lacking = []
        for entry in entries:
            options = alternatives(entry, version.head(1), self._kernel)
            name = next((option for option in options if option in build), None)
            if name:
                found[name] = build[name].version
            else:
                lacking.append(options[0])
        return found, lacking

    def _add_prebuilt(
        self, entry: str, version: Version, required: dict[str, str | None], optional: dict[str, str | None]
    ) -> bool:
        """Prebuilt modules carry the kernel's version; only their dependencies tell which driver they are."""
        for name in alternatives(entry, version.head(1), self._kernel):
            fitting = [package for package in self._offered.get(name, []) if f" {version}" in package.depends]
            if fitting:
                required[name] = fitting[-1].version
                # The metapackage brings the modules of later kernels.
                meta = name.replace(self._kernel, re.sub(r"^[\d.-]+", "", self._kernel))
                for builds in self._index.offered(meta, f"{meta}-hwe-??.??").values():
                    optional.update({item.name: item.version for item in builds if name in item.depends})
                return True
        return False

    def _successor(self, package: Package, version: Version, flavor: Flavor) -> Package | None:
        key = stem(package.name)
        for proprietary, open_name in self._flavored.items():
            if key in (proprietary, open_name):
                key = open_name if flavor == "open" else proprietary
        if self._prebuilt and re.fullmatch(r"nvidia-(dkms|headless)(-open)?", key):
            return None
        candidates = [item for name, item in self._builds[version].items() if stem(name) == key]
        return min(candidates, key=lambda item: (item.name != package.name, -len(item.name)), default=None)

    def _globs(self, entry: str) -> list[str]:
        return alternatives(entry, "[0-9]*", self._kernel)


def _is_from(package: Package, source: Source) -> bool:
    # Canonical has rebuilt Fabric Manager with revisions that look like NVIDIA's.
    return source_of(package) == source or (source == "distro" and is_fabric(package.name))


def _is_transitional(package: Package) -> bool:
    """A retired branch lives on as an empty package that installs the next one."""
    named = re.findall(r"nvidia[a-z0-9-]*?-(\d{3,4})(?![\w.])", package.name)
    needed = re.findall(r"nvidia[a-z0-9-]*?-(\d{3,4})(?![\w.])", package.depends)
    branch = str(package.upstream.parts[0]) if package.upstream else ""
    return any(other != branch for other in named) or (bool(needed) and branch not in needed)
