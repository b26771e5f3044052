"""DKMS modules that link against the driver's symbols. DKMS rebuilds them for a new kernel, not for a new driver."""

from __future__ import annotations

from dataclasses import dataclass

from ...errors import RolloutError
from ..host import Host
from ..packages import PackageManager
from ..packages.failures import compiler_errors
from ..packages.model import version_order
from ..system import System
from .module import boot_kernel, module_for

_TREE = "/var/lib/dkms"
# DKMS's name: the kernel's
_MODULES = {
    "nvidia-fs": "nvidia_fs",
    "gdrdrv": "gdrdrv",
    "nv_peer_mem": "nv_peer_mem",
    "nvidia-peer-memory": "nv_peer_mem",
}


@dataclass(frozen=True)
class Companion:
    name: str
    version: str
    kernel: str

    @property
    def directory(self) -> str:
        return f"{_TREE}/{self.name}/{self.version}"

    @property
    def module(self) -> str:
        """Its name in the kernel."""
        return _MODULES[self.name]


def companions(system: System) -> list[Companion]:
    """The companion modules that DKMS knows, for the kernel that boots next."""
    host = system.host
    versions = {name: _version(host, name, boot_kernel(system)) for name in _MODULES if host.exists(f"{_TREE}/{name}")}
    return [Companion(name, version, boot_kernel(system)) for name, version in versions.items() if version]


def stale_companions(system: System) -> list[Companion]:
    """The companion modules that are not built for the next kernel, or were built before the driver's install."""
    host, known = system.host, companions(system)
    driver = module_for(host, boot_kernel(system)) if known else None
    if driver is None or not host.exists(driver.path):
        return []
    # Not mtime, which a prebuilt module brings from its package.
    installed = host.path(driver.path).stat().st_ctime
    return [companion for companion in known if _built(host, companion) < installed]


def rebuild_companions(system: System, packages: PackageManager) -> dict[str, RolloutError]:
    """Rebuilds the stale companion modules. Returns the errors, by kernel module name."""
    failures = {}
    for companion in stale_companions(system):
        which = ("-m", companion.name, "-v", companion.version, "-k", companion.kernel)
        # `install` alone would install the old build again.
        dropped = packages.run("dkms", "unbuild", *which) if _built(system.host, companion) else None
        output = dropped if dropped and not dropped.ok else packages.run("dkms", "install", "--force", *which)
        if not output.ok:
            failures[companion.module] = RolloutError(
                f"{companion.name} {companion.version} is in use, and cannot be rebuilt for this driver and "
                f"{companion.kernel}: {output.tail} {compiler_errors(system.host, output.stderr)}".strip(),
                f"See {companion.directory}/build/make.log. Upgrade {companion.name}, or unload it, then run again.",
            )
    return failures


def _version(host: Host, name: str, kernel: str) -> str | None:
    """The version that is installed for the kernel, or else the newest whose source is still there."""
    versions = [path.split("/")[-3] for path in host.glob(f"{_TREE}/{name}/*/source/dkms.conf")]
    active = [(host.link(path) or "").split("/")[0] for path in host.glob(f"{_TREE}/{name}/kernel-{kernel}-*")]
    return max(versions, key=lambda version: (version in active, version_order(version)), default=None)


def _built(host: Host, companion: Companion) -> float:
    """When the module was built, as a timestamp, or 0 if it was not."""
    files = host.glob(f"{companion.directory}/{companion.kernel}/*/module/*.ko*")
    return max((host.path(path).stat().st_mtime for path in files), default=0)
