"""What is compiled into a kernel. It is read from the files on disk, since that kernel may not be running yet."""

from __future__ import annotations

import contextlib
import ctypes
import lzma
import mmap
import re
import zlib

from ..host import Host
from ..system import assignments
from .certificates import Key, embedded_keys

_LARGEST_KERNEL = 512 << 20


def kernel_config(host: Host, kernel: str) -> dict[str, str]:
    return assignments(host.read(f"/boot/config-{kernel}") or host.read(f"/lib/modules/{kernel}/config") or "")


def built_in_keys(host: Host, kernel: str) -> list[Key]:
    """The keys that the distribution compiled into a kernel. Empty where its image is missing or cannot be unpacked.

    /proc/keys cannot answer this: it shows the running kernel only, and neither issuers nor serial numbers.
    """
    path = next(filter(host.exists, (f"/boot/vmlinuz-{kernel}", f"/lib/modules/{kernel}/vmlinuz")), None)
    if path is None:
        return []
    image = host.path(path).read_bytes()
    # The compressed kernel lies behind a boot stub, whose code may hold a magic number too.
    for magic in re.finditer(b"|".join(map(re.escape, _UNPACKERS)), image):
        with contextlib.suppress(lzma.LZMAError, zlib.error, OSError):
            if keys := embedded_keys(_UNPACKERS[magic[0]](image[magic.start() :])):
                return keys
    # Debian does not compress its arm64 kernels.
    return embedded_keys(image) if image[56:60] == b"ARM\x64" else []


def _gunzip(data: bytes) -> bytes:
    return zlib.decompressobj(wbits=31).decompress(data)


def _unxz(data: bytes) -> bytes:
    return lzma.LZMADecompressor().decompress(data)


def _unzstd(data: bytes) -> bytes:
    """Decompresses with libzstd, which apt and rpm need. Python has no zstd before 3.14, and nodes may lack `zstd`."""
    zstd = ctypes.CDLL("libzstd.so.1")
    zstd.ZSTD_findFrameCompressedSize.restype = zstd.ZSTD_decompress.restype = ctypes.c_ssize_t
    packed = zstd.ZSTD_findFrameCompressedSize(data, ctypes.c_size_t(len(data)))
    if packed < 0:
        return b""
    # Only the pages that are written take memory.
    with mmap.mmap(-1, _LARGEST_KERNEL, flags=mmap.MAP_PRIVATE) as buffer:
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(buffer)))
        size = zstd.ZSTD_decompress(address, ctypes.c_size_t(len(buffer)), data, ctypes.c_size_t(packed))
        return buffer[: max(size, 0)]


_UNPACKERS = {b"\x1f\x8b\x08": _gunzip, b"\xfd7zXZ\x00": _unxz, b"\x28\xb5\x2f\xfd": _unzstd}
