"""The driver versions on offer, and the packages that each would take on this node."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial

from ...errors import RolloutError
from ...version import Version
from ..facts import Flavor
from ..packages import Index, Package
from ..packages.model import matches
from ..system import System
from .losses import is_loss, is_support
from .module import boot_kernel
from .names import Names, Source, alternatives
from .package_set import (
    DKMS,
    FAMILIES,
    INTERFACE_LIBRARIES,
    LOOSE,
    branch_in,
    hardware_entries,
    interface_library,
    is_fabric,
    is_strict,
    is_stub,
    is_versioned,
    pinnable_packages,
    set_source,
    source_of,
    split_architecture,
    stem,
)
from .successors import successor_stems
from .vendor_modules import VendorModules, is_metapackage, kernel_of


@dataclass
class Selection:
    """The first three give package names, each with its version or None for any."""

    required: dict[str, str | None]
    optional: dict[str, str | None]
    lacking: list[str]
    successors: dict[str, str | None] = field(default_factory=dict)  # of what is installed now
    replaces: dict[str, list[str]] = field(default_factory=dict)  # installed package: those that take its place
    unreplaced: list[str] = field(default_factory=list)  # installed packages that have to go, with no successor


class Catalog:
    def __init__(self, index: Index, system: System, source: Source, names: Names, prebuilt: bool) -> None:
        self._index, self._system, self._names, self._prebuilt = index, system, names, prebuilt
        self._installed = pinnable_packages(index.packages)
        self._server = _server_suffix(self._installed)
        self._modules = VendorModules(index, system, self._prebuilt_globs) if prebuilt else None
        entries = [entry for key in names for entry in names[key] if not key.startswith("prebuilt")]
        patterns = [*FAMILIES, *sorted({name for entry in entries for name in self._spell(entry, "[0-9]*")})]
        foreign = {split_architecture(package.name)[1] for package in self._installed} - {""}
        self._offered = index.offered(*patterns, *(family + suffix for suffix in foreign for family in FAMILIES))
        self._by_version: dict[Version, dict[str, Package]] = {}
        for name in self._family() if source == "distro" else self._offered:
            for package in self._offered[name]:
                if is_versioned(package) and package.upstream and _is_from(package, source) and not is_stub(package):
                    self._by_version.setdefault(package.upstream, {})[name] = package
        for name, packages in self._offered.items():
            if library := interface_library(name):
                for package_set in self._by_version.values():
                    if library in map(stem, package_set):
                        package_set[name] = packages[-1]

    def versions(self, flavors: Iterable[Flavor]) -> list[Version]:
        """The versions whose packages are all offered in one of these flavours, oldest first."""
        choices = list(flavors)
        return sorted(v for v in self._by_version if any(not self.select(v, flavor).lacking for flavor in choices))

    def near_miss(self, wanted: Version, flavor: Flavor) -> RolloutError | None:
        """Why a version that the repositories seem to have cannot be installed."""
        for version in sorted(filter(wanted.covers, self._by_version), reverse=True):
            selection = self.select(version, flavor)
            if selection.required:
                other = ", or set rollout_driver_modules to dkms" if any(map(kernel_of, selection.lacking)) else ""
                return RolloutError(
                    f"Driver {version} cannot be installed completely: no repository has a matching "
                    f"{', '.join(selection.lacking)}.{self._index.caveat}",
                    f"Choose another rollout_driver or rollout_driver_flavor, or mirror those packages{other}.",
                )
        return None

    def pins(self, version: Version) -> dict[str, str]:
        """The package versions to prefer. Dependencies are mostly `>=`, and would else pull in the newest branch."""
        return {name: package.version for name, package in self._by_version[version].items()}

    def has(self, name: str) -> bool:
        return name in self._offered

    def losses(self, selection: Selection, also_removed: Iterable[str] = ()) -> list[str]:
        """The installed packages that the change would remove without a replacement."""
        names = sorted({*selection.unreplaced, *also_removed})
        return [name for name in names if matches(name, DKMS) or is_loss(name, self._automatic, selection.replaces)]

    def select(self, version: Version, flavor: Flavor) -> Selection:
        names, installed = self._names, self._index.packages.installed()
        needed = [*names["common"], *hardware_entries(self._system, names)]
        required, lacking = self._pick(needed, version)
        optional, _absent = self._pick(names["optional"] + names["nvlink5_optional"] * self._system.nvlink5, version)
        selection = Selection(required, optional, lacking)
        for entry in names["nvlink5"] * self._system.nvlink5:
            options = self._spell(entry, version)
            name = next(filter(installed.__contains__, options), None) or next(filter(self.has, options), None)
            if name is None:
                lacking.append(options[0])
            elif name not in installed:
                required[name] = None
        if self._modules:
            self._add_prebuilt(selection, self._modules, version, flavor)
        else:
            self._add_dkms(selection, version, flavor)
        self._add_successors(selection, version, flavor)
        for chosen in (required, optional):
            libraries = {interface_library(name) for name in chosen}
            chosen.update(
                {name: item.version for name, item in self._by_version[version].items() if stem(name) in libraries}
            )
        return selection

    @cached_property
    def _automatic(self) -> set[str]:
        return self._index.packages.automatic()

    def _pick(self, entries: list[str], version: Version) -> tuple[dict[str, str | None], list[str]]:
        package_set = self._by_version[version]
        found: dict[str, str | None] = {}
        lacking = []
        for entry in entries:
            options = self._spell(entry, version)
            name = next((option for option in options if option in package_set), None)
            if name:
                found[name] = package_set[name].version
            else:
                lacking.append(options[0])
        return found, lacking

    def _add_dkms(self, selection: Selection, version: Version, flavor: Flavor) -> None:
        modules, lacking = self._pick(self._names[flavor], version)
        selection.required.update(modules)
        selection.lacking += lacking
        # DKMS builds for every kernel, so it replaces all prebuilt modules and their metapackages.
        earlier = [name for name in self._index.packages.installed() if kernel_of(name)]
        earlier += [package.name for package in self._installed if modules and matches(package.name, DKMS)]
        selection.replaces.update({name: list(modules) for name in earlier})

    def _add_prebuilt(self, selection: Selection, offered: VendorModules, version: Version, flavor: Flavor) -> None:
        earlier = [package.name for package in self._installed if matches(package.name, DKMS)]
        for entry in self._names[f"prebuilt_{flavor}"]:
            modules = offered.select(partial(self._spell, entry, version), version)
            if modules is None:
                selection.lacking.append(self._spell(entry, version, offered.boot_kernel)[0])
                continue
            selection.required[modules.boot.name] = modules.boot.version
            selection.successors.update({package.name: package.version for package in modules.others})
            metas = [package.name for package in modules.others if is_metapackage(package.name)]
            for_dkms = (metas or [modules.boot.name]) if modules.follows_kernels else []
            for name, successors in {**modules.replaces, **dict.fromkeys(earlier, for_dkms)}.items():
                if successors:
                    selection.replaces[name] = successors
                elif name in earlier or is_metapackage(name):
                    selection.unreplaced.append(name)

    def _add_successors(self, selection: Selection, version: Version, flavor: Flavor) -> None:
        by_stem: dict[str, list[Package]] = {}
        for name, package in self._by_version[version].items():
            by_stem.setdefault(stem(name), []).append(package)
        for name in selection.required.keys() & self._by_version[version].keys():
            by_stem[stem(name)] = [self._by_version[version][name]]
        for package in self._installed:
            name = package.name
            if name in selection.replaces or name in selection.unreplaced or kernel_of(name):
                continue
            if is_fabric(name) and not is_versioned(package) and (meta := self._of_branch(package, version)):
                selection.successors[name] = meta.version
                continue
            found = self._by_name(name, by_stem, flavor)
            is_staying = matches(name, LOOSE) or (package.upstream == version and not is_stub(package))
            if not (found or is_staying or is_support(name) or is_fabric(name) or selection.lacking):
                found = self._index.providers(name, self._by_version[version].values())[:1]
            if found:
                selection.replaces[name] = [item.name for item in found]
                # A Fabric Manager that is installed is in use, whatever hardware we can see.
                chosen = selection.required if is_fabric(name) else selection.successors
                chosen.update({item.name: item.version for item in found})
            elif is_fabric(name):
                if stem(name) not in (*map(stem, selection.lacking), *INTERFACE_LIBRARIES.values()):
                    selection.lacking.append(stem(name))
            elif not is_staying:
                selection.unreplaced.append(name)

    def _of_branch(self, package: Package, version: Version) -> Package | None:
        """The metapackage of this branch. From R620, nvidia-fabricmanager is one, with the branch as its version."""
        packages = [package, *self._offered.get(package.name, ())]
        return next(
            (item for item in reversed(packages) if item.upstream and item.upstream.parts == version.parts[:1]), None
        )

    def _by_name(self, name: str, by_stem: dict[str, list[Package]], flavor: Flavor) -> list[Package]:
        def distance(package: Package) -> tuple[bool, bool, int]:
            # NVIDIA has both nvidia-open and nvidia-open-580.
            return package.name != name, bool(branch_in(package.name)) != bool(branch_in(name)), -len(package.name)

        on_ubuntu = self._system.os["id"] == "ubuntu"
        for choice in successor_stems(name, flavor, on_ubuntu=on_ubuntu, prebuilt=self._prebuilt):
            if all(key in by_stem for key in choice):
                return [min(by_stem[key], key=distance) for key in choice]
        return []

    def _family(self) -> list[str]:
        """The offered names without those of Canonical's other family, which conflict with them."""
        if not any("-server" in name for entry in self._names["common"] for name in self._spell(entry, "0")):
            return [name for name in self._offered if "-server" not in name]
        plain_twins = {name.replace("-server", "") for name in self._offered if "-server" in name}
        return [name for name in self._offered if name not in plain_twins]

    def _spell(self, entry: str, version: Version | str, kernel: str = "") -> list[str]:
        return alternatives(entry, version, kernel or boot_kernel(self._system), self._server)

    def _prebuilt_globs(self, kernel: str) -> list[str]:
        entries = [*self._names["prebuilt_open"], *self._names["prebuilt_proprietary"]]
        return [name for entry in entries for name in self._spell(entry, "[0-9]*", kernel)]


def _server_suffix(installed: list[Package]) -> str:
    """`-server`, or empty for a node that has Canonical's plain packages, which keeps that family."""
    is_plain = set_source(installed) == "distro" and not any("-server" in p.name for p in installed if is_strict(p))
    return "" if is_plain else "-server"


def _is_from(package: Package, source: Source) -> bool:
    # Canonical has rebuilt Fabric Manager with revisions that look like NVIDIA's.
    return source_of(package) == source or (source == "distro" and is_fabric(package.name))
