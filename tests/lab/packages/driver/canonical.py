"""Ubuntu's own packages. The relations follow debian/control in canonical/nvidia-graphics-drivers, without X11."""

from __future__ import annotations

from collections.abc import Iterator

from ..model import KERNEL, KERNEL_IN_NAMES, Package
from ..stock import DRIVERS, Stock, numbers
from ..system import NEWER_KERNEL
from .release import Release

# A prebuilt metapackage depends on the newest kernel of its series alone. A node with `generic` is up to date, and
# one with `generic-6.8` has fallen a kernel behind since R535.
SERIES = ("generic", "generic-6.8")


def _libraries(r: Release, b: str) -> Iterator[Package]:
    common, compute = f"nvidia-kernel-common-{b}-{r.number}", f"libnvidia-compute-{b}"
    files = r.library("libcuda", "libnvidia-ml")
    yield from r.both_widths(r.package(compute, [common], files, slot="libnvidia-compute"))
    yield r.feature(f"libnvidia-decode-{b}", "libnvcuvid", [common, *r.exactly(compute)], "libnvidia-decode")
    yield r.feature(f"libnvidia-encode-{b}", "libnvidia-encode", [common], "libnvidia-encode")
    yield r.package(f"libnvidia-common-{b}", [common], slot="libnvidia-common")
    yield r.feature(f"libnvidia-gl-{b}", "libGLX_nvidia", [common, f"libnvidia-common-{b}"], "libnvidia-gl")
    yield r.package(f"libnvidia-cfg1-{b}", [common], slot="libnvidia-cfg1-any")


def _driver(r: Release, b: str) -> Iterator[Package]:
    common, firmware, compute = f"nvidia-kernel-common-{b}", f"nvidia-firmware-{b}-{r.number}", f"libnvidia-compute-{b}"
    yield r.package(firmware, slot=f"nvidia-firmware-{r.number}")
    package = r.package(common, [firmware], r.blacklist, slot="nvidia-kernel-common")
    package.provides.append(f"{common}-{r.number}")
    yield package
    yield from _libraries(r, b)
    yield r.package(f"nvidia-utils-{b}", [f"{common}-{r.number}", compute], r.smi, slot="nvidia-smi")
    package = r.persistenced(f"nvidia-compute-utils-{b}", slot="nvidia-persistenced")
    package.depends.append(compute)
    yield package
    for flavour in r.flavours:
        dkms, source = f"nvidia-dkms-{b}{flavour}", f"nvidia-kernel-source-{b}{flavour}"
        headless = f"nvidia-headless-no-dkms-{b}{flavour}"
        base = [
            *r.any_revision(common),
            *r.exactly(source, compute, f"nvidia-compute-utils-{b}", f"libnvidia-cfg1-{b}"),
        ]
        module = r.dkms(dkms, flavour, [*r.any_revision(source), *r.any_revision(common), firmware])
        # dkms.conf comes with the maintainer scripts, and the code in a package of its own.
        paths = [path for path in module.files if path.startswith("/usr/src/") and not path.endswith("/dkms.conf")]
        code = {path: module.files.pop(path) for path in paths}
        yield module
        yield r.package(source, files=code, slot="nvidia-kernel-source")
        yield r.package(headless, base)
        yield r.package(f"nvidia-headless-{b}{flavour}", [headless, dkms], slot="nvidia-headless")
        features = r.exactly(f"nvidia-utils-{b}", *(f"libnvidia-{name}-{b}" for name in ("gl", "decode", "encode")))
        yield r.package(f"nvidia-driver-{b}{flavour}", [*base, *r.any_revision(dkms), *features])


def _prebuilt(r: Release, b: str, flavour: str, upload: int) -> Iterator[Package]:
    name, common = f"linux-modules-nvidia-{b}{flavour}", f"nvidia-kernel-common-{b}"
    # These carry the kernel's version, not the driver's.
    version = f"6.8.0-90.91+{upload}"
    for kernel, in_names in {KERNEL: KERNEL_IN_NAMES, NEWER_KERNEL: NEWER_KERNEL}.items():
        directory = f"/usr/lib/modules/{kernel}/kernel/nvidia-{b.replace('-server', 'srv')}{flavour}"
        depends, files = (
            [f"linux-image-{in_names}", *r.any_revision(common)],
            r.signed_modules(directory, kernel, flavour),
        )
        depmod = f"depmod {kernel}\n"
        yield Package(f"{name}-{in_names}", version, depends, files, installed=depmod, removed=depmod)
    for series in SERIES:
        newest = NEWER_KERNEL if series != "generic" and r.branch > 535 else KERNEL_IN_NAMES
        provides = [*r.exactly(f"nvidia-dkms-{b}{flavour}"), "nvidia-prebuilt-kernel"]
        depends = [f"{name}-{newest} (= {version})", *r.at_least(common)]
        yield Package(f"{name}-{series}", version, depends, provides=provides)


def _stubs(ubuntu: str) -> Iterator[Package]:
    """Each package of a retired branch becomes an empty one that depends on the next branch's."""
    flavoured = ("driver", "dkms", "kernel-source", "headless", "headless-no-dkms")
    names = [f"nvidia-{name}-%s{flavour}" for name in flavoured for flavour in ("", "-open")]
    names += [f"nvidia-{name}-%s" for name in ("utils", "compute-utils", "kernel-common")]
    names += [f"libnvidia-{name}-%s" for name in ("compute", "gl", "common", "cfg1", "decode", "encode")]
    for name in names:
        yield Package(name % "570-server", f"570.211.01-0ubuntu1.{ubuntu}.2", [name % "580-server"])


def canonical(stock: Stock, ubuntu: str) -> Iterator[Package]:
    families = {"-server": stock.canonical_server, "": stock.canonical_plain}
    uploads = sorted({*DRIVERS, *stock.canonical_server, *stock.canonical_plain}, key=numbers)
    for family, versions in families.items():
        for r in (Release(number, f"0ubuntu1.{ubuntu}.1") for number in versions):
            b = f"{r.branch}{family}"
            yield from _driver(r, b)
            for flavour in r.flavours:
                yield from _prebuilt(r, b, flavour, uploads.index(r.number))
            if family:
                yield from (package for package in r.fabric(f"-{r.branch}") if "imex" not in package.name)
    yield from _stubs(ubuntu)
