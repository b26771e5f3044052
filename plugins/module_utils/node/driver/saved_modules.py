"""Saves the installed driver's kernel modules, so that a rollback need not compile them again."""

from __future__ import annotations

import hashlib
import posixpath

from ..system import System
from . import builds
from .builds import DKMS_TREE, Build
from .companions import companions, stale_companions


def modules_dir(backup: str) -> str:
    return f"{backup}/kernel-modules"


def save_installed_modules(system: System, version: str, store: str) -> None:
    """Copy what DKMS has installed of this driver and of the modules that link against it, for every kernel."""
    host, saved = system.host, builds.load(system.host, store)
    stale = stale_companions(system)
    current = [item for item in companions(system) if item not in stale]
    drivers = _installed_drivers(system, version)
    for kernel in saved.keys() - drivers.keys():
        builds.discard(host, store, kernel)
    for kernel, driver in drivers.items():
        modules = [driver, *(f"{item.name}/{item.version}" for item in current if item.kernel == kernel)]
        directories = {module: f"{DKMS_TREE}/{module}/{kernel}/{system.os['arch']}" for module in modules}
        files = [path for directory in directories.values() for path in host.glob(f"{directory}/module/*")]
        origin = hashlib.sha256(repr([(path, host.path(path).stat().st_ctime_ns) for path in files]).encode())
        if files and (kernel not in saved or saved[kernel].origin != origin.hexdigest()):
            inputs = builds.build_inputs(host, kernel)
            build = Build(kernel, origin.hexdigest(), inputs, inputs, builds.certificate(system), modules)
            builds.save(host, store, build, directories)


def _installed_drivers(system: System, version: str) -> dict[str, str]:
    """The driver's NAME/VERSION in DKMS, by kernel. A link marks each installed build: VERSION/KERNEL/ARCH."""
    found = {}
    for path in system.host.glob(f"{DKMS_TREE}/nvidia*/kernel-*"):
        target = (system.host.link(path) or "").split("/")
        if len(target) == 3 and target[0] == version:
            found[target[1]] = f"{posixpath.basename(posixpath.dirname(path))}/{version}"
    return found
