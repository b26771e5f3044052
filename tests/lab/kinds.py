"""What a node is made of, and the named kinds of node. A scenario can describe others in its lab.yml."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from .gpus import A100, GH200, H100, PROFILE_IDS, V100, Gpu
from .systems import DEBIAN, ROCKY, UBUNTU, System


@dataclass(frozen=True)
class Software:
    """What a node starts with. An empty version means that it is not installed."""

    system: System = DEBIAN
    driver: str = "535.261.03"
    driver_flavor: str = "proprietary"
    driver_source: str = "nvidia"
    driver_modules: str = "dkms"
    # Of Canonical's two families of packages, the one named -server.
    driver_server: bool = True
    fabric_manager: bool = False
    cdmm: bool = False
    toolkit: str = "1.17.8"
    # A version, or `old` or `new` for one of Debian's two builds.
    containerd: str = "old"
    containerd_source: str = "distro"
    # Debian's own kernel package, kmod, DKMS, initramfs-tools and GRUB config, in place of the fakes.
    real: bool = False

    @property
    def branch(self) -> int:
        return int(self.driver.partition(".")[0])

    @property
    def has_debian_archive(self) -> bool:
        """Whether its distribution's repository holds Debian's real packages."""
        return self.real and not self.system.is_el


@dataclass(frozen=True)
class Kind:
    software: Software
    gpus: tuple[Gpu, ...] = (A100, A100)
    switches: int = 0
    adapters: int = 0  # InfiniBand
    joins: bool = True
    nvidia_runtime: bool = False
    # The user's own files, by their path on the node. A containerd config among them replaces the lab's.
    files: dict[str, bytes] = field(default_factory=dict)
    # Inventory groups besides gpu_nodes.
    groups: tuple[str, ...] = ()

    @property
    def offers_gpus(self) -> bool:
        """Whether it has a device plugin of its own."""
        return bool(self.gpus and self.software.driver)

    def hardware(self, node: str) -> dict[str, Any]:
        """What the node's fakes know of its hardware."""
        step = 0x10 if len(self.gpus) <= 8 else 0x08
        gpus = [
            vars(gpu)
            | {
                "minor": minor,
                "address": f"0000:{0x1A + step * minor:02x}:00.0",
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
BARE = Software(driver="", toolkit="")
CURRENT = Software(driver="580.178.04", driver_flavor="open", toolkit="1.20.0", containerd="new")
CANONICAL = Software(UBUNTU, driver_source="distro")
EL = Software(ROCKY, containerd_source="docker")

KINDS = {
    "outdated": Kind(OUTDATED),
    "current": Kind(CURRENT, nvidia_runtime=True),
    "bare": Kind(BARE, joins=False),
    "operator": Kind(BARE),
    "no-gpu": Kind(BARE, gpus=()),
    "ubuntu": Kind(Software(UBUNTU)),
    "ubuntu-canonical": Kind(CANONICAL),
    "ubuntu-prebuilt": Kind(replace(CANONICAL, driver_modules="prebuilt")),
    "ubuntu-bare": Kind(replace(BARE, system=UBUNTU), joins=False),
    "el": Kind(EL),
    "el-bare": Kind(replace(EL, driver="", toolkit=""), joins=False),
    "real": Kind(Software(driver="535", driver_source="distro", real=True)),
    "real-bare": Kind(replace(BARE, real=True), joins=False),
    "real-el": Kind(replace(EL, real=True)),
    "nvswitch": Kind(Software(fabric_manager=True), gpus=(H100,) * 4, switches=2),
    "infiniband": Kind(OUTDATED, adapters=3),
    "volta": Kind(OUTDATED, gpus=(V100, V100)),
    "grace": Kind(Software(driver="580.173.02", driver_flavor="open", cdmm=True), gpus=(GH200,)),
}
