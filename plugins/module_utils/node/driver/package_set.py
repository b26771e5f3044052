"""Which packages make up the driver. They are recognised by name and version, whoever installed them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

from ...version import Version
from ..facts import Flavor
from ..packages import Package, PackageDatabase
from ..packages.model import matches
from ..system import System
from .names import FLAVORED_ON_UBUNTU, Names, Source, alternatives

COMPONENT = "driver"
FAMILIES = (
    "nvidia-*",
    "libnv*",
    "libcuda*",
    "cuda-drivers*",
    "nvlink5*",
    "kmod-nvidia*",
    "firmware-nvidia*-gsp*",
    "lib*-nvidia*",
    "xserver-xorg-video-nvidia*",
    "xorg-x11-nvidia*",
    "lib[xX][nN][vV][cC]trl*",
)
PINNING = "nvidia-driver-pinning*"
# Versioned like the kernel that they were built for.
PREBUILT = ("linux-modules-nvidia-[0-9][0-9][0-9]-*", "linux-objects-nvidia-[0-9][0-9][0-9]-*")
# Prebuilt modules need this at their exact version, so it has to be rolled back with them.
SIGNATURES = "linux-signatures-nvidia-*"
# Each driver version has a package of its own, so earlier ones linger.
OLD_FIRMWARE = "nvidia-firmware-*-*.*"
# NVIDIA's for one RHEL kernel. They carry the driver's version, in their names too.
PRECOMPILED = ("kmod-nvidia-[0-9][0-9][0-9].*", "kmod-nvidia-open-[0-9][0-9][0-9].*")
# Debian's own driver is wired into the system by these, whose versions are not the driver's.
DEBIAN_SUPPORT = (
    "glx-alternative-mesa",
    "glx-alternative-nvidia",
    "glx-diversions",
    "update-glx",
    "nvidia-installer-cleanup",
    "nvidia-kernel-common",
    "nvidia-support",
)
UNVERSIONED = (PINNING, SIGNATURES, *PREBUILT, *DEBIAN_SUPPORT)

# They carry a driver's version, but work with any and are often from elsewhere or left over.
LOOSE = (
    "nvidia-settings*",
    "nvidia-xconfig*",
    "nvidia-modprobe",
    "nvidia-persistenced",
    "lib[xX][nN][vV][cC]trl*",
    "nvidia-libXNVCtrl*",
    OLD_FIRMWARE,
    *PRECOMPILED,
    # Debian builds these with its newest driver, and its tesla drivers use them too.
    "nvidia-cuda-mps",
    "nvidia-detect",
    "nvidia-egl-common",
    "nvidia-legacy-check",
    "nvidia-libopencl1*",
    "nvidia-opencl-common",
    "nvidia-powerd",
    "nvidia-suspend-common",
    "nvidia-vulkan-common",
)
DKMS = ("nvidia-dkms*", "nvidia-*kernel*-dkms", "kmod-nvidia*-dkms")
KERNEL_MODULES = (*DKMS, "kmod-nvidia*")
# From R620 these daemons have versions of their own, and reach the driver through a library that has the driver's.
INTERFACE_LIBRARIES = {"nvidia-fabricmanager": "libnvidia-fmdrv", "nvidia-imex": "libnvidia-imex"}
_FABRIC = (*INTERFACE_LIBRARIES, *INTERFACE_LIBRARIES.values(), "libnvidia-nscq")
_BRANCHES = range(390, 2000)
# GB200 and GB300 share memory between nodes.
_NEEDS_IMEX = ("2941", "31C2")


def is_versioned(package: Package) -> bool:
    """Whether this is a part of the driver that carries its version."""
    if not matches(package.name, FAMILIES) or matches(package.name, [PINNING]):
        return False
    version = package.upstream
    return version is not None and len(version.parts) > 1 and version.parts[0] in _BRANCHES


def is_pinnable(package: Package) -> bool:
    """Whether this is a part of the driver that we pin."""
    return is_versioned(package) or stem(package.name) in INTERFACE_LIBRARIES or bool(interface_library(package.name))


def is_strict(package: Package) -> bool:
    """Whether this has to be at the driver's exact version."""
    return is_versioned(package) and not matches(package.name, LOOSE) and not is_stub(package)


def is_stub(package: Package) -> bool:
    """Whether this is an empty package that installs a later branch, or from R615 the open modules."""
    branch, key = branch_in(package.name), stem(package.name)
    if branch and package.upstream and package.upstream.parts[0] != branch:
        return True
    return any(
        stem(name) == FLAVORED_ON_UBUNTU.get(key)
        or (stem(name) == key and branch and branch_in(name) not in (0, branch))
        for name in re.findall(r"(?:^|, )([^\s,]+)", package.depends)
    )


def is_fabric(name: str) -> bool:
    return stem(name) in _FABRIC


def interface_library(name: str) -> str | None:
    """The stem of the library that a package of R620's Fabric Manager or IMEX works through."""
    daemon, direct, _rest = name.partition("-direct")
    return INTERFACE_LIBRARIES.get(daemon) if direct else None


def branch_in(name: str) -> int:
    """The branch in a package's name, or 0."""
    match = re.search(r"-(\d{3,4})(?!\w)", name)
    return int(match[1]) if match else 0


def split_architecture(name: str) -> tuple[str, str]:
    """A name, and the :i386 or .i686 that ends it where the package is not of the node's own architecture."""
    base = re.sub(r"(:\w+|\.i[36]86)$", "", name)
    return base, name[len(base) :]


@cache
def stem(name: str) -> str:
    """A name without what changes between branches and sources: nvidia-dkms-535-server-open is nvidia-dkms-open."""
    base, architecture = split_architecture(name)
    # Debian's libnvidia-tesla-535-cuda1 is libcuda1, and its libglx-nvidia-tesla-535-0 is libglx-nvidia0.
    base = re.sub(r"^libnvidia-tesla(?:-\d{3})?-(?=cuda|nvcuvid|nvoptix)", "lib", base)
    base = re.sub(r"-tesla(?:-\d{3})?(?:-(?=\d$))?", "", base)
    base = re.sub(r"-(?:\d{3,4}(?:-server)?|direct)(?=-|$)", "", base).replace("fabric-manager", "fabricmanager")
    return re.sub(r"^(libnvidia-(?:fmdrv|imex))\d$", r"\1", base) + architecture


def pinnable_packages(packages: PackageDatabase) -> list[Package]:
    """The installed packages that we pin."""
    # The first test is only for speed: a node has a thousand packages.
    likely = (package for name, package in packages.installed().items() if re.search("nv|cuda", name, re.IGNORECASE))
    return sorted(filter(is_pinnable, likely), key=lambda package: package.name)


def driver_packages(packages: PackageDatabase) -> list[str]:
    """Everything installed that a change of driver may replace or remove."""
    others = [name for name in packages.installed() if re.search("nvidia|glx", name) and matches(name, UNVERSIONED)]
    return sorted({*others, *(package.name for package in pinnable_packages(packages))})


def debian_support(packages: PackageDatabase) -> list[str]:
    """Debian's installed support packages. Elsewhere nvidia-kernel-common is a versioned part of the driver."""
    installed = packages.installed()
    return [name for name in DEBIAN_SUPPORT if name in installed and not is_versioned(installed[name])]


def has_precompiled_proprietary(names: Iterable[str]) -> bool:
    """Whether RHEL's precompiled proprietary modules are among these packages.

    Such a node keeps its flavour where it can, since NVIDIA's repository has no precompiled open modules.
    """
    return any(matches(name, PRECOMPILED[:1]) for name in names)


def set_version(installed: Iterable[Package]) -> Version | None:
    """The kernel module package's version, or else the commonest."""
    strict = [package for package in installed if is_strict(package) and not is_fabric(package.name)]
    deciding = [
        package for package in strict if matches(package.name, [*KERNEL_MODULES, "nvidia-kernel-common*"])
    ] or strict
    counts = Counter(package.upstream for package in deciding if package.upstream)
    return max(counts, key=lambda version: (counts[version], version), default=None)


def set_flavor(names: Iterable[str]) -> Flavor | None:
    modules = [name for name in names if matches(name, [*KERNEL_MODULES, *PREBUILT])]
    if not modules:
        return None
    return "open" if any("-open" in name for name in modules) else "proprietary"


def source_of(package: Package) -> Source:
    """Up to R580, NVIDIA and Canonical use the same names; Canonical's revisions end in the Ubuntu release."""
    canonical = re.search(r"-\d{3,4}-server", package.name) or re.search(r"ubuntu\d+[.~]\d\d\.\d\d", package.version)
    return "distro" if canonical or "debian.org" in package.vendor or "debian.net" in package.vendor else "nvidia"


def set_source(installed: Iterable[Package]) -> Source | None:
    sources = Counter(source_of(package) for package in installed if is_strict(package) and not is_fabric(package.name))
    return max(sources, key=lambda source: sources[source], default=None)


def hardware_entries(system: System, names: Names) -> list[str]:
    """What this hardware needs at the driver's version."""
    needs_imex = any(gpu["device_id"] in _NEEDS_IMEX for gpu in system.gpus)
    return names["nvswitch"] * (system.nvswitch or system.nvlink5) + names["imex"] * needs_imex


def missing_packages(packages: PackageDatabase, system: System, names: Names, version: Version) -> list[str]:
    installed = [package.name for package in pinnable_packages(packages)]
    present = set(map(stem, installed))
    choices = [alternatives(entry, version) for entry in hardware_entries(system, names)]
    choices += [[library] for library in map(interface_library, installed) if library]
    missing = list(dict.fromkeys(options[0] for options in choices if not present & set(map(stem, options))))
    tools = [alternatives(entry, version) for entry in names["nvlink5"] * system.nvlink5]
    return missing + [options[0] for options in tools if not packages.versions(options)]
