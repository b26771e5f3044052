"""The boot image, a gzipped cpio archive, and the tools of Debian and Enterprise Linux that handle it."""

from __future__ import annotations

import gzip
import sys
from pathlib import Path

from . import kmod, machine
from .machine import KERNEL


def path(kernel: str = KERNEL) -> Path:
    return Path("/boot", f"initramfs-{kernel}.img" if Path("/etc/redhat-release").exists() else f"initrd.img-{kernel}")


def _padded(size: int) -> int:
    return size + -size % 4


def _pack(files: dict[str, bytes]) -> bytes:
    archive = b""
    for inode, (name, content) in enumerate([*files.items(), ("TRAILER!!!", b"")], 1):
        header = (inode, 0o100644, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (("070701" + "".join(f"{field:08X}" for field in header) + name + "\0").encode(), content):
            archive += part.ljust(_padded(len(part)), b"\0")
    return gzip.compress(archive)


def read(image: Path) -> dict[str, bytes]:
    if not image.exists():
        sys.exit(f"{image}: No such file or directory")
    archive, files = gzip.decompress(image.read_bytes()), {}
    while archive:
        size, name_size = int(archive[54:62], 16), int(archive[94:102], 16)
        start = _padded(110 + name_size)
        files[archive[110 : 109 + name_size].decode()] = archive[start : start + size]
        archive = archive[start + _padded(size) :]
    del files["TRAILER!!!"]
    return files


def _build(kernel: str, image: Path) -> None:
    if not (kmod.MODULES / kernel).is_dir():
        sys.exit(f"W: missing {kmod.MODULES / kernel}")
    files = {"init": b"#!/bin/sh\n"}
    files |= {str(file)[1:]: file.read_bytes() for file in Path("/etc/modprobe.d").glob("*.conf")}
    lists = [*Path("/etc/initramfs-tools").glob("modules"), *Path("/etc/dracut.conf.d").glob("*.conf")]
    if any("nvidia" in file.read_text().split() for file in lists) and (module := kmod.find("nvidia", kernel)):
        files[f"usr{module}"] = module.read_bytes()
    machine.write(image, _pack(files))


def _kernels() -> list[str]:
    return [file.name.removeprefix("vmlinuz-") for file in sorted(Path("/boot").glob("vmlinuz-*"))]


def update_initramfs() -> None:
    parser = machine.parser()
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("-c", action="store_true")
    mode.add_argument("-u", action="store_true")
    parser.add_argument("-k", default=_kernels()[-1])
    wanted = parser.parse_args().k
    for kernel in _kernels() if wanted == "all" else [wanted]:
        print(f"update-initramfs: Generating {path(kernel)}")
        _build(kernel, path(kernel))


def dracut() -> None:
    parser = machine.parser()
    parser.add_argument("-f", "--force", action="store_true")
    parser.add_argument("--regenerate-all", action="store_true")
    parser.add_argument("--kver", default=KERNEL)
    parser.add_argument("image", nargs="?", type=Path)
    parser.add_argument("kernel", nargs="?")
    args = parser.parse_args()
    for kernel in _kernels() if args.regenerate_all else [args.kernel or args.kver]:
        image = args.image or path(kernel)
        if image.exists() and not args.force:
            sys.exit(f"dracut: Will not override existing initramfs ({image}) without --force")
        _build(kernel, image)


def _list(image: Path, *, long: bool) -> None:
    for name, content in read(image).items():
        print(f"-rw-r--r--   1 root     root     {len(content):8} Jun  1 08:00 {name}" if long else name)


def _unpack(image: Path, directory: Path) -> None:
    for name, content in read(image).items():
        machine.write(directory / name, content)


def lsinitramfs() -> None:
    parser = machine.parser()
    parser.add_argument("-l", "--long", action="store_true")
    parser.add_argument("image", type=Path)
    args = parser.parse_args()
    _list(args.image, long=args.long)


def lsinitrd() -> None:
    parser = machine.parser()
    parser.add_argument("-k", "--kver", default=KERNEL)
    parser.add_argument("-f", "--file")
    parser.add_argument("--unpack", action="store_true")
    parser.add_argument("image", nargs="?", type=Path)
    parser.add_argument("member", nargs="?")
    args = parser.parse_intermixed_args()
    image = args.image or path(args.kver)
    if args.unpack:
        _unpack(image, Path.cwd())
    elif member := args.file or args.member:
        sys.stdout.buffer.write(read(image).get(member.lstrip("/"), b""))
    else:
        print(f"Image: {image}: 1K\n{'=' * 72}")
        _list(image, long=True)


def unmkinitramfs() -> None:
    parser = machine.parser()
    parser.add_argument("image", type=Path)
    parser.add_argument("directory", type=Path)
    args = parser.parse_args()
    _unpack(args.image, args.directory)
