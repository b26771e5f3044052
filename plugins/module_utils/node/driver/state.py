"""The driver as it is loaded, on disk, in its libraries and in the package manager."""

from __future__ import annotations

import posixpath
import re
from typing import Literal

from ...errors import RolloutError
from ...version import find_version
from ..facts import DriverFacts, RebootFacts
from ..gpus import OPERATOR_DRIVER_ROOT, loaded_driver
from ..host import Host
from ..packages import PackageManager
from ..system import System
from .module import boot_kernel, module_for
from .names import Names, package_names
from .package_set import (
    COMPONENT,
    driver_packages,
    is_strict,
    missing_packages,
    pinnable_packages,
    set_source,
    set_version,
)
from .settings import configured_cdmm, extra_modules, loaded_cdmm

# The linker's own directories, then those in which packages keep one driver apart from another.
_LIBRARY_DIRS = (
    "/usr/lib/*-linux-gnu",
    "/usr/lib64",
    "/usr/lib/*-linux-gnu/nvidia/*",
    "/usr/lib64/nvidia*",
    "/usr/lib/nvidia-*",
)
_MAX_LINKS = 8


def driver_facts(host: Host, packages: PackageManager | None, system: System) -> DriverFacts:
    facts = stored_facts(host, packages, system)
    facts["smi_error"] = system.survey.error
    return facts


def stored_facts(
    host: Host, packages: PackageManager | None, system: System, names: Names | None = None
) -> DriverFacts:
    """All that can be known without nvidia-smi."""
    installed = pinnable_packages(packages) if packages else []
    version, source = set_version(installed), set_source(installed)
    loaded, loaded_flavor = loaded_driver(host)
    module = module_for(host, boot_kernel(system))
    libraries = _libraries(host)
    whole_set = driver_packages(packages) if packages else []
    missing = []
    if packages and version:
        names = names or package_names(system.os, source if source and system.os["id"] == "ubuntu" else "nvidia")
        missing = missing_packages(packages, system, names, version)
    return DriverFacts(
        owner=_owner(host, version is not None, bool(libraries and module)),
        source=source,
        loaded=loaded,
        loaded_flavor=loaded_flavor,
        on_disk=module.version if module else None,
        on_disk_flavor=module.flavor if module else None,
        libraries=libraries,
        installed=str(version) if version else None,
        packages=packages.versions(whole_set) if packages else {},
        in_lockstep=version is not None
        and all(package.complete and (package.upstream == version or not is_strict(package)) for package in installed),
        pinned=packages is not None and packages.is_pinned(COMPONENT, [package.name for package in installed]),
        foreign_holds=packages.foreign_holds(whole_set) if packages else [],
        missing_packages=missing,
        extra_modules=extra_modules(host),
        cdmm=loaded_cdmm(host, system, find_version(loaded or "")),
        smi_error=None,
    )


def reboot_facts(host: Host, system: System, driver: DriverFacts, cdmm: bool | None = None) -> RebootFacts:
    """Whether the driver in use differs from the one that a reboot would load. `cdmm` is a planned setting."""
    reasons = [] if driver["owner"] in ("operator", "none") else _reboot_reasons(host, system, driver, cdmm)
    if driver["owner"] == "none" and driver["loaded"] and not driver["on_disk"]:
        reasons = [f"Driver {driver['loaded']} is loaded, but no longer installed."]
    return RebootFacts(owed=bool(reasons), reasons=reasons)


def refuse_other_owner(driver: DriverFacts) -> None:
    if driver["owner"] == "runfile":
        raise RolloutError(
            "The driver on this node came from NVIDIA's .run installer, and packages must not be installed over it.",
            "Upgrade it with that installer, or drain the node, run nvidia-uninstall and run again.",
        )
    if driver["owner"] == "operator":
        raise RolloutError(
            "The GPU Operator runs the driver on this node, and a second copy would conflict with it.",
            "Set driver.version in the GPU Operator's Helm values, or driver.enabled to false to use host packages.",
        )


def _reboot_reasons(host: Host, system: System, driver: DriverFacts, cdmm: bool | None) -> list[str]:
    loaded, on_disk = driver["loaded"], driver["on_disk"]
    bound = {gpu["bound_driver"] for gpu in system.gpus}
    if "nouveau" in bound:
        return ["nouveau holds a GPU."]
    if loaded is None:
        # GPUs that are passed through to virtual machines never get the driver.
        idle = bound - {"vfio-pci"}
        return [f"Driver {on_disk or driver['installed']} is installed, but not loaded."] if idle else []
    reasons = []
    if on_disk and on_disk != loaded:
        reasons.append(f"Driver {loaded} is loaded, and {on_disk} is on disk.")
    elif on_disk and driver["on_disk_flavor"] != driver["loaded_flavor"]:
        reasons.append(f"The {driver['loaded_flavor']} module is loaded, and the {driver['on_disk_flavor']} on disk.")
    elif driver["libraries"] not in (None, loaded):
        reasons.append(f"Driver {loaded} is loaded, and its libraries are {driver['libraries']}.")
    version = find_version(on_disk or loaded)
    if version and driver["cdmm"] not in (None, configured_cdmm(host, version) if cdmm is None else cdmm):
        reasons.append("The coherent GPU memory mode has been changed since the driver was loaded.")
    return reasons


def _owner(host: Host, packaged: bool, has_files: bool) -> Literal["packages", "operator", "runfile", "none"]:
    if host.exists("/usr/bin/nvidia-uninstall"):
        return "runfile"
    if host.exists(f"{OPERATOR_DRIVER_ROOT}/usr/bin/nvidia-smi") and not host.link(OPERATOR_DRIVER_ROOT):
        return "operator"
    if packaged:
        return "packages"
    return "runfile" if has_files else "none"


def _libraries(host: Host) -> str | None:
    """The version of the NVML library that the linker finds."""
    directories = [
        directory for pattern in _LIBRARY_DIRS for directory in host.glob(pattern) if "i386" not in directory
    ]
    links = [[_follow(host, f"{directory}/libnvidia-ml.so.1")] for directory in directories]
    files = [path for directory in directories for path in host.glob(f"{directory}/libnvidia-ml.so.*.*")]
    for paths in (*links, files):
        versions = [find_version(text) for path in paths for text in re.findall(r"\.so\.(\d{3,}\.[\d.]+)$", path)]
        if any(versions):
            return str(max(filter(None, versions)))
    return None


def _follow(host: Host, path: str) -> str:
    """Where a chain of links ends. Debian's lead through /etc/alternatives."""
    for _ in range(_MAX_LINKS):
        path = posixpath.normpath(posixpath.join(posixpath.dirname(path), host.link(path) or path))
    return path
