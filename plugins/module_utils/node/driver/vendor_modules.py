"""Chooses among the packages of kernel modules that Canonical, or NVIDIA for RHEL, has built and signed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ...version import Version
from ..packages import Index, Package
from ..packages.model import version_order
from ..system import System
from .module import boot_kernel

# The name ends in a kernel, or for a metapackage in a series of kernels: generic, generic-6.8, aws-lts-24.04.
_NAME = re.compile(r"(?:linux-modules-nvidia-\d{3,4}(?:-server)?(?:-open)?|kmod-nvidia(?:-open)?-\d{3,4}\.[\d.]+)-(.+)")
_IMAGE = re.compile(r"linux-image-(?:unsigned-)?(.+)")


@dataclass(frozen=True)
class Modules:
    boot: Package  # those for the kernel that boots next
    others: list[Package]  # metapackages, and the modules for other kernels
    replaces: dict[str, list[str]]  # installed package: its successors, none where there is no matching version
    follows_kernels: bool  # whether the node's later kernels will get modules


def kernel_of(name: str) -> str | None:
    """The kernel or series that a package of prebuilt modules is for. None for any other package."""
    match = _NAME.fullmatch(name)
    return match[1] if match else None


def is_metapackage(name: str) -> bool:
    kernel = kernel_of(name)
    return kernel is not None and not kernel[0].isdigit()


class VendorModules:
    def __init__(self, index: Index, system: System, globs: Callable[[str], Iterable[str]]) -> None:
        """`globs` gives the patterns of all package names for one kernel or series."""
        installed = index.packages.installed()
        # NVIDIA's names leave out the end of 5.14.0-503.14.1.el9_5.x86_64.
        self.boot_kernel = re.sub(r"\.el\d\w*\.\w+$", "", boot_kernel(system))
        self._installed = {name: kernel for name in installed if (kernel := kernel_of(name))}
        images = {match[1] for name in installed if (match := _IMAGE.fullmatch(name))}
        wanted = {self.boot_kernel, *self._installed.values(), *images}
        self._kernels = sorted(kernel for kernel in wanted if kernel[0].isdigit())
        present = {self._installed[name] for name in filter(is_metapackage, self._installed)}
        # A node without a metapackage for the modules gets the one that goes with its kernel's.
        self._series = sorted(present or images.difference(self._kernels))
        self._offered = index.offered(*(glob for kernel in [*self._kernels, *self._series] for glob in globs(kernel)))
        for name in self._installed:
            self._offered.setdefault(name, []).append(installed[name])

    def select(self, names: Callable[[str], list[str]], version: Version) -> Modules | None:
        """`names` gives the package's possible names for one kernel or series. None if the next boot has no modules."""
        of_version = re.compile(rf"= {re.escape(version.text)}[-)]")

        def is_of_version(package: Package) -> bool:
            # Canonical's carry the kernel's version, and only their dependencies tell the driver's.
            return package.upstream == version or of_version.search(package.depends) is not None

        modules = {kernel: found for kernel in self._kernels if (found := self._newest(names(kernel), is_of_version))}
        if self.boot_kernel not in modules:
            return None

        def needed_by(meta: Package) -> list[Package]:
            return [item for item in modules.values() if f"{item.name} (= {item.version})" in meta.depends]

        # A metapackage that needs other modules than these would bring a kernel that the node does not have.
        metas = {series: found for series in self._series if (found := self._newest(names(series), needed_by))}
        chosen = {**modules, **metas}
        replaces = {name: [chosen[key].name] if key in chosen else [] for name, key in self._installed.items()}
        others = [chosen[key] for key in chosen if key in metas or key in self._installed.values()]
        others += [item for meta in metas.values() for item in needed_by(meta)]
        return Modules(modules[self.boot_kernel], others, replaces, bool(metas) or not self._series)

    def _newest(self, names: list[str], fits: Callable[[Package], object]) -> Package | None:
        for name in names:
            if fitting := list(filter(fits, self._offered.get(name, []))):
                return max(fitting, key=lambda package: version_order(package.version))
        return None
