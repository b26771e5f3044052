"""Checks and rebuilds the initramfs. A module or setting in it overrides the one on disk."""

from __future__ import annotations

import posixpath
import re
import shutil
import tempfile
import time

from ...errors import RolloutError
from ..host import Host, Output
from .modprobe import modprobe_files
from .module import KernelModule, file_name, is_driver_file, read_module
from .settings import blocks_nouveau

_MODULE = re.compile(r"\S*/nvidia[\w-]*\.ko(?:\.\w+)?$", re.MULTILINE)
_NOUVEAU = re.compile(r"/nouveau\.ko(?:\.\w+)?$", re.MULTILINE)


def initramfs_problem(host: Host, kernel: str, module: KernelModule) -> str | None:
    """What in the initramfs would keep `module` from being loaded as it is configured."""
    image = _image(host, kernel)
    if image is None:
        return None
    listing = _list(host, image)
    if not listing.ok:
        return _unreadable(image, listing)
    members = _MODULE.findall(listing.stdout)
    holds_nvidia = [path for path in members if is_driver_file(path) or file_name(path) == file_name(module.path)]
    for member in holds_nvidia:
        packed = _packed_module(host, image, member)
        if packed is None and _is_older(host, image, module.path):
            return f"{image} holds an NVIDIA module from before this driver was installed"
        if packed and (packed.version, packed.flavor) != (module.version, module.flavor):
            return f"{image} holds the {packed.flavor} module {packed.version}"
    words = ["nvidia"] * bool(holds_nvidia) + ["nouveau"] * bool(
        _NOUVEAU.search(listing.stdout) and blocks_nouveau(host)
    )
    for path in modprobe_files(host):
        # Package managers keep the dates of the files they ship, and rebuild the image themselves.
        matters = path.startswith("/etc/") and any(word in (host.read(path) or "") for word in words)
        if matters and host.path(image).stat().st_mtime < host.path(path).stat().st_mtime <= time.time():
            return f"{image} is older than {path}"
    return None


def has_initramfs(host: Host, kernel: str) -> bool:
    return _image(host, kernel) is not None


def unreadable_initramfs(host: Host, kernel: str) -> str | None:
    """Why the kernel's initramfs cannot be listed. None if it can, or if there is none."""
    image = _image(host, kernel)
    if image is None:
        return None
    listing = _list(host, image)
    return None if listing.ok else _unreadable(image, listing)


def no_room_for_initramfs(host: Host, kernel: str) -> str | None:
    """A message if /boot lacks room to rebuild the initramfs. The new image is written beside the old one."""
    image = _image(host, kernel)
    if image is None:
        return None
    needed, free = host.path(image).stat().st_size * 11 // 10, shutil.disk_usage(host.path(image)).free
    return f"Rebuilding {image} takes {needed >> 20} MiB, and {free >> 20} MiB are free." if free < needed else None


def rebuild_initramfs(host: Host, kernel: str) -> None:
    if host.which("update-initramfs"):
        output = host.run("update-initramfs", "-u", "-k", kernel)
    else:
        output = host.run("dracut", "--force", "--kver", kernel)
    if not output.ok:
        raise RolloutError(
            f"The initramfs of {kernel} could not be rebuilt: {output.tail}",
            "Do not reboot. Check the free space in /boot, then run again.",
        )


def _image(host: Host, kernel: str) -> str | None:
    return next(filter(host.exists, (f"/boot/initrd.img-{kernel}", f"/boot/initramfs-{kernel}.img")), None)


def _list(host: Host, image: str) -> Output:
    return host.run("lsinitramfs" if host.which("lsinitramfs") else "lsinitrd", str(host.path(image)), timeout=300)


def _unreadable(image: str, listing: Output) -> str:
    return f"{image} cannot be read: {listing.tail}"


def _packed_module(host: Host, image: str, member: str) -> KernelModule | None:
    with tempfile.TemporaryDirectory(prefix="gpufleet-rollout.", dir=host.path("/var/tmp")) as directory:
        if host.which("unmkinitramfs"):
            host.run("unmkinitramfs", str(host.path(image)), directory, timeout=300)
        else:
            host.run("env", "-C", directory, "lsinitrd", "--unpack", str(host.path(image)), member, timeout=300)
        # An image with early microcode unpacks into parts.
        inside = f"/var/tmp/{posixpath.basename(directory)}"
        files = host.glob(f"{inside}/{member}") + host.glob(f"{inside}/*/{member}")
        return read_module(host, str(host.path(files[0]))) if files else None


def _is_older(host: Host, image: str, path: str) -> bool:
    return not host.exists(path) or host.path(image).stat().st_mtime < host.path(path).stat().st_ctime
