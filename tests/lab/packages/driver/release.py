"""The pieces of one driver version, which each vendor divides into packages in its own way."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...guest import kmod
from ...guest.driver import VENDOR_SIGNER
from .. import modules, programs
from ..model import Files, Link, Package, fake_binary, systemctl

DEB_LIBRARIES = "/usr/lib/x86_64-linux-gnu"
# From R620 these two have versions of their own, and reach the driver through a library that has the driver's.
FABRIC_MANAGER, IMEX = "2.0.0.rel106-1", "2.0.0.rel49-1"


class Release:
    def __init__(self, number: str, revision: str, libraries: str = DEB_LIBRARIES, epoch: str = "") -> None:
        self.number = number
        self.branch = int(number.partition(".")[0])
        self.version = f"{epoch}{number}-{revision}"
        self.libraries = libraries
        self.flavours = ["-open", ""] if self.branch < 615 else ["-open"]
        self.smi: Files = programs.smi(number)
        self.blacklist: Files = {"/usr/lib/modprobe.d/nvidia.conf": "blacklist nouveau\noptions nouveau modeset=0\n"}

    def exactly(self, *names: str) -> list[str]:
        return [f"{name} (= {self.version})" for name in names]

    def at_least(self, *names: str) -> list[str]:
        """The trap: asking for a metapackage's version does not hold the driver to it."""
        return [f"{name} (>= {self.version.rpartition('-')[0]})" for name in names]

    def any_revision(self, name: str) -> list[str]:
        """Canonical's way to say: this driver version."""
        return [f"{name} (<= {self.number}-1)", *self.at_least(name)]

    def package(
        self, name: str, depends: list[str] | None = None, files: Files | None = None, slot: str = ""
    ) -> Package:
        """Packages that share a slot replace each other."""
        slots = [slot] if slot else []
        return Package(
            name, self.version, depends or [], files or {}, slots, list(slots), source="nvidia-graphics-drivers"
        )

    def library(self, *names: str) -> Files:
        files: Files = {}
        for name in names:
            files[f"{self.libraries}/{name}.so.{self.number}"] = programs.library(name, self.number)
            files[f"{self.libraries}/{name}.so.1"] = Link(f"{name}.so.{self.number}")
        return files

    def feature(self, name: str, library: str, depends: list[str], slot: str = "") -> Package:
        """A library that no program in the lab opens, such as NVENC's."""
        return self.package(name, depends, {f"{self.libraries}/{library}.so.{self.number}": ""}, slot)

    def both_widths(self, package: Package, depends: list[str] | None = None) -> Iterator[Package]:
        """A library package and its empty 32-bit twin."""
        yield replace(package, multiarch=True)
        yield replace(package, multiarch=True, is_32_bit=True, files={}, depends=depends or [])

    def dkms(self, name: str, flavour: str, depends: list[str]) -> Package:
        package = self.package(name, ["dkms", *depends], slot="nvidia-dkms-kernel")
        return modules.with_dkms_source(package, self.number, is_open=bool(flavour))

    def signed_modules(self, directory: str, kernel: str, flavour: str) -> Files:
        return {
            f"{directory}/{name}.ko": kmod.module_file(
                name, self.number, kernel, is_open=bool(flavour), signer=VENDOR_SIGNER
            )
            for name in kmod.NVIDIA_MODULES
        }

    def persistenced(self, name: str, slot: str = "") -> Package:
        files = programs.service("nvidia-persistenced", self.number, "/usr/bin/nvidia-persistenced")
        package = self.package(name, files=files, slot=slot)
        package.installed = "systemctl enable nvidia-persistenced.service\n" + systemctl()
        return package

    def modprobe(self) -> Package:
        return self.package("nvidia-modprobe", files=fake_binary("/usr/bin/nvidia-modprobe"))

    def fabric(self, suffix: str, manager: str = "") -> Iterator[Package]:
        """Fabric Manager and its companions. Nothing ties them to the driver's version, and nothing enables them."""
        yield _daemon(manager or f"nvidia-fabricmanager{suffix}", self.version)
        if self.branch >= 570:
            yield _daemon(f"nvidia-imex{suffix}", self.version)
        yield from self._switch_libraries(suffix)

    def nvidia_fabric(self, manager: str = "") -> Iterator[Package]:
        """NVIDIA's builds of them have a plain revision everywhere, and lose their suffix at R580."""
        plain = Release(self.number, "1")
        if self.branch >= 620:
            yield from self._direct_fabric()
            yield from plain._switch_libraries("")
        else:
            yield from plain.fabric("") if self.branch >= 580 else plain.fabric(f"-{self.branch}", manager)

    def _direct_fabric(self) -> Iterator[Package]:
        """The names are those that NVIDIA/gpu-driver-container installs from R620."""
        is_deb = self.libraries == DEB_LIBRARIES
        for name, version, library in (
            ("nvidia-fabricmanager", FABRIC_MANAGER, "libnvidia-fmdrv"),
            ("nvidia-imex", IMEX, "libnvidia-imex"),
        ):
            note, library_package = f"/usr/share/{library}/version", library + "1" * is_deb
            yield self.package(library_package, files={note: self.number})
            yield replace(_daemon(f"{name}-direct", version), depends=[library_package])
        if is_deb:
            yield Package("nvidia-fabricmanager", f"{self.branch}-1", ["nvidia-fabricmanager-direct"])

    def _switch_libraries(self, suffix: str) -> Iterator[Package]:
        for name in ["libnvidia-nscq", *["libnvsdm"] * (self.branch >= 570)]:
            yield replace(self.package(f"{name}{suffix}", slot=f"{name}-any"), source="")


def _daemon(name: str, version: str) -> Package:
    is_imex = "imex" in name
    unit, program = ("nvidia-imex", "nvidia-imex") if is_imex else ("nvidia-fabricmanager", "nv-fabricmanager")
    files = programs.service(unit, version.partition("-")[0].rpartition(":")[2], f"/usr/bin/{program}")
    return Package(name, version, [], files, [f"{unit}-any"], [f"{unit}-any"], installed=systemctl())
