"""NVIDIA's repositories for Debian and Ubuntu. The names are from hosts' package lists, the relations a reduced set."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..model import Files, Package
from .release import Release


def _pins(r: Release, versions: Sequence[str]) -> Iterator[Package]:
    names = "src:nvidia-graphics-drivers nvidia-fabricmanager* libnvidia-nscq* nvidia-imex* libnvsdm*"
    newest = [number for number in versions if number.startswith(f"{r.branch}.")][-1]
    for suffix, pattern in {r.number: f"{r.number}-*", str(r.branch): f"{r.branch}.*"}.items():
        if suffix == r.number or r.number == newest:
            pin = f"Package: {names}\nPin: version {pattern}\nPin-Priority: 1000\n"
            files: Files = {"/etc/apt/preferences.d/nvidia-driver-pin": pin}
            slot = ["nvidia-driver-pinning"]
            yield Package(f"nvidia-driver-pinning-{suffix}", f"{suffix}-1", files=files, provides=slot, replaces=slot)


def debian(versions: Sequence[str]) -> Iterator[Package]:
    for r in (Release(number, "1") for number in versions):
        kernels = {flavour: f"nvidia-kernel{flavour}-dkms" for flavour in r.flavours}
        helpers = ("libnvidia-ptxjitcompiler1", "libnvidia-pkcs11-openssl3")
        yield from map(r.package, helpers)
        yield from r.both_widths(r.package("libcuda1", r.exactly(*helpers), r.library("libcuda")))
        yield r.package("libnvidia-ml1", files=r.library("libnvidia-ml"))
        yield r.feature("libnvcuvid1", "libnvcuvid", r.exactly("libcuda1"))
        yield r.feature("libnvidia-encode1", "libnvidia-encode", r.exactly("libnvcuvid1"))
        yield r.package("firmware-nvidia-gsp")
        yield r.package("nvidia-kernel-support", r.at_least("nvidia-modprobe"), r.blacklist)
        yield r.modprobe()
        yield r.persistenced("nvidia-persistenced")
        any_module = " | ".join(r.exactly(*kernels.values()))
        yield r.package(
            "nvidia-driver-cuda", [*r.exactly("libcuda1", "libnvidia-ml1", "nvidia-persistenced"), any_module], r.smi
        )
        yield r.package("nvidia-driver", [*r.exactly("libnvidia-ml1"), any_module])
        for flavour, module in kernels.items():
            yield r.dkms(module, flavour, r.exactly("firmware-nvidia-gsp", "nvidia-kernel-support"))
            if not flavour or r.branch >= 560:
                parts = r.at_least(module, "nvidia-driver", "nvidia-driver-cuda")
                yield r.package("nvidia-open" if flavour else "cuda-drivers", parts)
        if "" not in kernels:
            # The proprietary module's name lives on as an empty package.
            yield r.package("nvidia-kernel-dkms", r.exactly("nvidia-kernel-open-dkms"))
        yield from r.nvidia_fabric()
        if r.branch >= 590:
            yield from _pins(r, versions)


def ubuntu(versions: Sequence[str]) -> Iterator[Package]:
    for r in (Release(number, "1ubuntu1") for number in versions):
        b = f"-{r.branch}" if r.branch <= 580 else ""
        compute, files = f"libnvidia-compute{b}", r.library("libcuda", "libnvidia-ml") | r.smi
        yield r.package(compute, r.at_least("nvidia-persistenced"), files, slot="libnvidia-compute")
        yield r.package(
            f"nvidia-kernel-common{b}", r.at_least("nvidia-modprobe"), r.blacklist, slot="nvidia-kernel-common"
        )
        features = {"decode": "libnvcuvid", "encode": "libnvidia-encode", "gl": "libGLX_nvidia"}
        for name, library in features.items():
            yield r.feature(f"libnvidia-{name}{b}", library, r.exactly(compute), slot=f"libnvidia-{name}")
        yield r.modprobe()
        yield r.persistenced("nvidia-persistenced", slot="nvidia-persistenced")
        for flavour in r.flavours:
            dkms, headless = f"nvidia-dkms{b}{flavour}", f"nvidia-headless-no-dkms{b}{flavour}"
            yield r.dkms(dkms, flavour, r.exactly(f"nvidia-kernel-common{b}"))
            yield r.package(headless, r.exactly(compute, f"nvidia-kernel-common{b}"))
            yield r.package(f"nvidia-headless{b}{flavour}", r.exactly(headless, dkms))
            libraries = (f"libnvidia-{name}{b}" for name in features)
            yield r.package(f"nvidia-driver{b}{flavour}", r.exactly(dkms, compute, *libraries))
            if not flavour or r.branch >= 560:
                top = "nvidia-open" if flavour else "cuda-drivers"
                yield r.package(f"{top}{b}", r.at_least(f"nvidia-driver{b}{flavour}"))
                if b:
                    yield r.package(top, r.exactly(f"{top}{b}"))
        yield from r.nvidia_fabric()
        if r.branch >= 580:
            yield from _pins(r, versions)
