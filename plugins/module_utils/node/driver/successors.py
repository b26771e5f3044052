"""Which names a driver package's content may have in another version, flavour or source."""

from __future__ import annotations

from ..facts import Flavor
from .names import FLAVORED, FLAVORED_ON_UBUNTU
from .package_set import split_architecture, stem

_WHOLE_DRIVER = ("nvidia-driver+nvidia-driver-cuda", "nvidia-driver")
# Where the content is when no package has the same stem. The first choice that is offered is taken; + joins the
# packages of a choice that takes several.
_MOVED: dict[str, tuple[str, ...]] = {
    # From Debian's own packages to NVIDIA's.
    "nvidia-smi": ("nvidia-driver-cuda",),
    "nvidia-driver-bin": ("nvidia-driver-cuda",),
    "nvidia-cuda-mps": ("nvidia-driver-cuda",),
    "nvidia-powerd": ("nvidia-driver",),
    "nvidia-suspend-common": ("nvidia-driver",),
    "nvidia-driver-full": ("cuda-drivers", *_WHOLE_DRIVER),
    "libgl1-nvidia-glvnd-glx": ("libglx-nvidia0",),
    "nvidia-egl-common": ("nvidia-egl-icd",),
    "nvidia-opencl-common": ("nvidia-opencl-icd",),
    "nvidia-vulkan-common": ("nvidia-vulkan-icd",),
    # Between Canonical's packages and NVIDIA's.
    "nvidia-utils": ("libnvidia-compute",),
    "nvidia-compute-utils": ("nvidia-persistenced",),
    "nvidia-persistenced": ("nvidia-compute-utils",),
    "cuda-drivers": _WHOLE_DRIVER,
    "nvidia-open": _WHOLE_DRIVER,
    "cuda-drivers-fabricmanager": ("cuda-drivers+nvidia-fabricmanager", "nvidia-driver+nvidia-fabricmanager"),
    # Between NVIDIA's branches.
    "libnvidia-ml": ("nvidia-driver-common", "nvidia-driver-NVML"),
    "libnvidia-cfg": ("nvidia-driver-common", "nvidia-driver-libs"),
    "libnvidia-gpucomp": ("nvidia-driver-common", "libnvidia-compute", "nvidia-driver-libs"),
    "nvidia-driver-common": ("libnvidia-ml", "nvidia-driver-NVML"),
    "nvidia-driver-NVML": ("libnvidia-ml", "nvidia-driver-common"),
    "nvidia-driver-NvFBCOpenGL": ("libnvidia-fbc",),
    "nvidia-driver-devel": ("nvidia-driver-cuda-libs",),
    "libnvidia-fmdrv": ("nvidia-fabricmanager",),
    "libnvidia-imex": ("nvidia-imex",),
}


def successor_stems(name: str, flavor: Flavor, *, on_ubuntu: bool, prebuilt: bool) -> list[list[str]]:
    """The choices, best first. Each lists the stems of the packages that together take this one's place."""
    flavored = FLAVORED_ON_UBUNTU if on_ubuntu else FLAVORED
    twins = {key: pair[flavor == "open"] for pair in flavored.items() for key in pair}
    key, architecture = split_architecture(stem(name))
    choices = [key, *_MOVED.get(key, ())]
    if key == "cuda-drivers-fabricmanager" and flavor == "open":
        # It depends on the proprietary modules.
        choices.remove(key)
    elif prebuilt and key in ("nvidia-headless", "nvidia-headless-open"):
        choices = ["nvidia-headless-no-dkms"]
    return [[twins.get(part, part) + architecture for part in choice.split("+")] for choice in choices]
