"""What a change of driver keeps and loses of the installed packages."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from ...errors import RolloutError
from ...version import Version
from ..facts import Flavor
from ..packages import Package
from ..packages.model import matches
from .package_set import KERNEL_MODULES, PRECOMPILED, UNVERSIONED, is_pinnable, split_architecture, stem
from .successors import successor_stems
from .vendor_modules import is_metapackage

# They serve the other packages of their own version and source, and mean nothing without them.
_SUPPORT = (
    "nvidia-alternative",
    "nvidia-legacy-check",
    "nvidia-*kernel-support",
    "nvidia-*kernel-source*",
    "nvidia-kernel-common",
    "nvidia-kmod-common",
    "libnvidia-common",
    "nvidia-firmware*",
    "firmware-nvidia-gsp",
    "nvidia-driver-pinning*",
)
# Workloads use these, even where the package manager installed them only as some metapackage's dependency.
_FEATURES = re.compile(
    r"encode|decode|cuvid|opticalflow|fbc|optix|vdpau|opencl-icd|vulkan-icd|egl-icd|xorg|settings|headless"
    r"|^libnvidia-gl$|^lib(e?gl|gles|glx)\d?-nvidia|^nvidia-driver(-open|-libs)?$"
)


def driver_part(versions: Mapping[str, str]) -> dict[str, str]:
    return {
        name: package_version
        for name, package_version in sorted(versions.items())
        if is_pinnable(Package(name, package_version)) or matches(name, UNVERSIONED)
    }


def is_support(name: str) -> bool:
    """Whether a package is only a part of how its vendor delivers the driver."""
    return matches(stem(name), _SUPPORT) or (matches(name, [*UNVERSIONED, *PRECOMPILED]) and not is_metapackage(name))


def is_loss(name: str, automatic: Collection[str], replaced: Collection[str]) -> bool:
    """Whether the user would miss a package that goes with no successor. `replaced` are those that have one.

    An automatic one that is no feature is a helper library of its version, and those come and go between branches.
    """
    base, architecture = split_architecture(name)
    if is_support(base):
        return False
    return name not in automatic or bool(_FEATURES.search(stem(base))) or (bool(architecture) and base in replaced)


def refuse_losses(names: Iterable[str], version: Version) -> None:
    lost = sorted(names)
    if not lost:
        return
    cause = f"Driver {version} has no replacement for the installed {', '.join(lost)}, which the node would lose."
    if any(is_metapackage(name) or matches(name, KERNEL_MODULES) for name in lost):
        raise RolloutError(
            f"{cause} Later kernels would get no module: Canonical's metapackage exists only for its newest kernel.",
            "Install the newest kernel first, or set rollout_driver_modules to dkms.",
        )
    raise RolloutError(
        cause,
        "Choose a rollout_driver or rollout_driver_source that has those packages, add them to your mirror, "
        "or remove them if nothing uses them.",
    )


def dropped(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The helper libraries that are removed without a replacement."""
    stems = set(map(stem, after))
    flavors: tuple[Flavor, ...] = ("open", "proprietary")

    def is_replaced(name: str) -> bool:
        return any(
            stems.issuperset(choice)
            for flavor in flavors
            for on_ubuntu in (False, True)
            for choice in successor_stems(name, flavor, on_ubuntu=on_ubuntu, prebuilt=on_ubuntu)
        )

    modules = (*KERNEL_MODULES, *UNVERSIONED)
    return [name for name in before if not (is_support(name) or matches(name, modules) or is_replaced(name))]
