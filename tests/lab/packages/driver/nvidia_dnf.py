"""NVIDIA's repository for RHEL 9, after NVIDIA/yum-packaging-nvidia-driver and yum-packaging-precompiled-kmod."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..model import KERNEL, Package
from ..stock import Stock
from .release import Release


def _precompiled(r: Release) -> Package:
    """The real package links its modules when it is installed, so those of two versions do not collide in rpm."""
    parts = f"/usr/lib64/nvidia/x86_64-linux/{r.number}/{KERNEL}"
    directory = f"/usr/lib/modules/{KERNEL}/extra/drivers/video/nvidia"
    files = r.signed_modules(parts, KERNEL, "")
    return Package(
        f"kmod-nvidia-{r.number}-{KERNEL.partition('.el')[0]}",
        r.version.replace("-1.el", "-3.el"),
        files=files,
        provides=[f"nvidia-kmod (= 3:{r.number})"],
        replaces=["kmod-nvidia-latest-dkms"],
        generated=[path.replace(parts, directory) for path in files],
        installed=f"mkdir -p {directory}\ncp {parts}/*.ko {directory}\ndepmod {KERNEL}\n",
        removed=f"depmod {KERNEL}\n",
    )


def _nvml(r: Release) -> Package:
    if r.branch < 610:
        return r.package("libnvidia-ml", files=r.library("libnvidia-ml"))
    common = r.package("nvidia-driver-common", files=r.library("libnvidia-ml"))
    return replace(common, provides=r.exactly("libnvidia-ml"), obsoletes=[f"libnvidia-ml (< {r.version})"])


def enterprise_linux(stock: Stock, major: str) -> Iterator[Package]:
    for r in (Release(number, f"1.el{major}", "/usr/lib64", epoch="3:") for number in stock.drivers):
        nvml, module_version = _nvml(r), f"nvidia-kmod (= 3:{r.number})"
        yield nvml
        libraries = r.package("nvidia-driver-cuda-libs", r.exactly(nvml.name), r.library("libcuda"))
        # On Enterprise Linux a file trigger of glibc's does this.
        libraries.installed = "ldconfig 2>/dev/null"
        yield from r.both_widths(libraries) if r.number in stock.precompiled else [libraries]
        yield r.package("nvidia-kmod-common", [*r.exactly("nvidia-modprobe"), module_version], r.blacklist)
        yield r.modprobe()
        yield r.persistenced("nvidia-persistenced")
        yield r.package("nvidia-driver", r.exactly(nvml.name, "nvidia-kmod-common"))
        cuda = r.exactly("nvidia-driver-cuda-libs", "nvidia-kmod-common", "nvidia-persistenced")
        yield r.package("nvidia-driver-cuda", cuda, r.smi)
        for flavour in r.flavours:
            module = r.dkms(f"kmod-nvidia{flavour or '-latest'}-dkms", flavour, r.exactly("nvidia-kmod-common"))
            module.provides.append(module_version)
            yield module
            if not flavour or r.branch >= 560:
                parts = r.at_least(module.name, "nvidia-driver", "nvidia-driver-cuda")
                yield r.package("nvidia-open" if flavour else "cuda-drivers", parts)
        if r.number in stock.precompiled:
            yield _precompiled(r)
        yield from r.nvidia_fabric("nvidia-fabric-manager")
