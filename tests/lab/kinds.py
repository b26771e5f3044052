"""The kinds of node that the lab can boot: their hardware, and the software that they start with."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, replace
from typing import Any

from . import real_packages


@dataclass(frozen=True)
class Gpu:
    name: str
    device: str
    architecture: str
    compute_cap: str
    memory: int
    # MIG profiles, in the order of PROFILE_IDS.
    profiles: str = ""
    open_only: bool = False


PROFILE_IDS = (19, 15, 14, 9, 5, 0)
PROFILES_80GB = "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb"
A100 = Gpu("NVIDIA A100 80GB PCIe", "20b5", "Ampere", "8.0", 81920, PROFILES_80GB)
H100 = Gpu("NVIDIA H100 80GB HBM3", "2330", "Hopper", "9.0", 81559, PROFILES_80GB)
V100 = Gpu("Tesla V100-PCIE-32GB", "1db6", "Volta", "7.0", 32768)
GH200 = Gpu(
    "NVIDIA GH200 480GB", "2342", "Hopper", "9.0", 97871, "1g.12gb 1g.24gb 2g.24gb 3g.48gb 4g.48gb 7g.96gb", True
)


@dataclass(frozen=True)
class Software:
    system: str = "debian"
    driver: str = "535.261.03"
    packages: str = "cuda-drivers"
    from_nvidia: bool = True
    toolkit: str = "1.17.8"
    containerd: str = "old"
    # A last shell command while the image is built.
    finish: str = ""
    # Debian's own kernel package, kmod, DKMS, initramfs-tools and GRUB config, in place of the fakes.
    real: bool = False

    @property
    def repositories(self) -> list[str]:
        """The shares of the lab's web server that such a node uses."""
        return [self.system, *["debian-real"] * (self.real and self.system == "debian")]


@dataclass(frozen=True)
class Kind:
    software: Software
    gpus: tuple[Gpu, ...] = (A100, A100)
    switches: int = 0
    adapters: int = 0  # InfiniBand
    joins: bool = True
    nvidia_runtime: bool = False

    @property
    def offers_gpus(self) -> bool:
        """Whether it has a device plugin of its own."""
        return bool(self.gpus and self.software.driver)

    def hardware(self, node: str) -> dict[str, Any]:
        """What the node's stand-ins know of its hardware."""
        gpus = [
            vars(gpu)
            | {
                "minor": minor,
                "address": f"0000:{0x1A + 0x10 * minor:02x}:00.0",
                "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{minor}.{node}')}",
                "profiles": dict(zip(gpu.profiles.split(), PROFILE_IDS, strict=False)),
            }
            for minor, gpu in enumerate(self.gpus)
        ]
        return {
            "gpus": gpus,
            "switches": [f"0000:{5 + number:02x}:00.0" for number in range(self.switches)],
            "adapters": [f"0000:{0xC0 + number:02x}:00.0" for number in range(self.adapters)],
        }


OUTDATED = Software()
BARE = Software(driver="", packages="", from_nvidia=False, toolkit="")
CURRENT = Software(driver="580.178.04", packages="nvidia-open", toolkit="1.20.0", containerd="new")
FABRIC = Software(
    packages="cuda-drivers nvidia-fabricmanager-535 libnvidia-nscq-535", finish="systemctl enable nvidia-fabricmanager"
)
CDMM = "mkdir -p /etc/modprobe.d; echo options nvidia NVreg_CoherentGPUMemoryMode=driver > /etc/modprobe.d/site.conf"
PREBUILT = "linux-modules-nvidia-535-server-generic nvidia-headless-no-dkms-535-server nvidia-utils-535-server"

KINDS = {
    "outdated": Kind(OUTDATED),
    "current": Kind(CURRENT, nvidia_runtime=True),
    "bare": Kind(BARE, joins=False),
    "operator": Kind(BARE),
    "no-gpu": Kind(BARE, gpus=()),
    "ubuntu": Kind(Software("ubuntu", packages="cuda-drivers-535")),
    "ubuntu-canonical": Kind(Software("ubuntu", packages="nvidia-driver-535-server", from_nvidia=False)),
    "ubuntu-prebuilt": Kind(Software("ubuntu", packages=PREBUILT, from_nvidia=False)),
    "ubuntu-bare": Kind(replace(BARE, system="ubuntu"), joins=False),
    "el": Kind(Software("el")),
    "el-bare": Kind(replace(BARE, system="el"), joins=False),
    "real": Kind(Software(driver="535", packages=real_packages.DRIVER, from_nvidia=False, real=True)),
    "real-bare": Kind(replace(BARE, real=True), joins=False),
    "real-el": Kind(Software("el", real=True)),
    "nvswitch": Kind(FABRIC, gpus=(H100,) * 4, switches=2),
    "infiniband": Kind(OUTDATED, adapters=3),
    "volta": Kind(OUTDATED, gpus=(V100, V100)),
    "grace": Kind(Software(driver="580.173.02", packages="nvidia-open", finish=CDMM), gpus=(GH200,)),
}
