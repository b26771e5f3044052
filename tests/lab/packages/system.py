"""A distribution's kernel packages and the tools around them, none of which can be real in a container."""

from __future__ import annotations

import gzip
from collections.abc import Iterator

from ..guest.mokutil import VENDOR_CERTIFICATE
from .model import KERNEL, KERNEL_IN_NAMES, Files, Link, Package, fake_binary

# A kernel that can be installed, so that it would boot next. It never does.
NEWER_KERNEL = "99.1.0-1-lab"


def _programs(*paths: str) -> Files:
    return {path: fake_binary(path)[path] for path in paths}


def _image(kernel: str) -> Files:
    return {
        # A real image is compressed, and holds the certificate of the key that signs its vendor's modules.
        f"/boot/vmlinuz-{kernel}": gzip.compress(VENDOR_CERTIFICATE, mtime=0),
        f"/usr/lib/modules/{kernel}/kernel/drivers/gpu/drm/nouveau/nouveau.ko": "name=nouveau\0license=GPL\0",
    }


def _headers(kernel: str, directory: str) -> Files:
    return {f"{directory}/Makefile": f"# Linux {kernel}\n", f"/usr/lib/modules/{kernel}/build": Link(directory)}


def _autoinstall(kernel: str) -> str:
    return f"if command -v dkms >/dev/null; then dkms autoinstall -k {kernel}; fi\n"


def _tools() -> Iterator[Package]:
    yield Package(
        "kmod",
        "34.2-2",
        files=_programs(*(f"/usr/sbin/{n}" for n in ("depmod", "lsmod", "modinfo", "modprobe", "rmmod"))),
    )
    yield Package("dkms", "3.2.2-1", ["kmod"], _programs("/usr/sbin/dkms"))
    yield Package("mokutil", "0.7.2-1", files=_programs("/usr/bin/mokutil"))


def apt(flavour: str) -> Iterator[Package]:
    yield from _tools()
    tools = _programs("/usr/sbin/update-initramfs", "/usr/bin/lsinitramfs", "/usr/bin/unmkinitramfs")
    yield Package(
        "initramfs-tools", "0.148.3", files=tools | {"/etc/initramfs-tools/modules": "# One module a line.\n"}
    )
    for kernel, name in {KERNEL: KERNEL_IN_NAMES, NEWER_KERNEL: NEWER_KERNEL}.items():
        installed = f"depmod {kernel}\nupdate-initramfs -c -k {kernel}\n"
        yield Package(f"linux-image-{name}", "1.0-1", ["kmod", "initramfs-tools"], _image(kernel), installed=installed)
        headers = _headers(kernel, f"/usr/src/linux-headers-{kernel}")
        yield Package(f"linux-headers-{name}", "1.0-1", files=headers, installed=_autoinstall(kernel))
    for part in ("image", "headers"):
        yield Package(f"linux-{part}-{flavour}", "1.0-1", [f"linux-{part}-{KERNEL_IN_NAMES}"])


def dnf(major: str) -> Iterator[Package]:
    yield from _tools()
    yield Package("dracut", f"057-1.el{major}", files=_programs("/usr/bin/dracut", "/usr/bin/lsinitrd"))
    version, installed = f"5.14.0-1.el{major}", f"depmod {KERNEL}\ndracut --force --kver {KERNEL}\n"
    yield Package(
        "kernel-core", version, ["kmod", "dracut"], _image(KERNEL), [f"kernel-core-{KERNEL}"], installed=installed
    )
    headers = _headers(KERNEL, f"/usr/src/kernels/{KERNEL}")
    yield Package("kernel-devel", version, [], headers, [f"kernel-devel-{KERNEL}"], installed=_autoinstall(KERNEL))
    yield Package("kernel-devel-matched", version, ["kernel-core", "kernel-devel"])
    yield Package("kernel-headers", version)
    versionlock: Files = {
        # The real plugin, which the image holds where dnf does not look.
        "/usr/lib/python3/dist-packages/dnf-plugins/versionlock.py": Link("/usr/share/dnf-versionlock.py"),
        "/etc/dnf/plugins/versionlock.conf": "[main]\nenabled = 1\nlocklist = /etc/dnf/plugins/versionlock.list\n",
        "/etc/dnf/plugins/versionlock.list": "",
    }
    yield Package("python3-dnf-plugin-versionlock", f"4.3.0-1.el{major}", [], versionlock, ["dnf-command(versionlock)"])
    # The shell is there already, but rpm does not know of it.
    provides = ["system-release", f"system-release(releasever) (= {major})", "/bin/sh"]
    yield Package("rocky-release", f"{major}.0-1.el{major}", provides=provides)
