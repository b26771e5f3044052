"""A program that starts CUDA through libcuda. It is run by itself, because that library can hang or crash.

Its arguments are the driver's root, and `copy` or `init`. Each line of its output says in JSON how far it is.
The prototypes are those of cuda.h.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import resource
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

PROTOTYPES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGetCount": [POINTER(c_int)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuDevicePrimaryCtxRelease_v2": [c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemFree_v2": [c_uint64],
    "cuMemcpyHtoD_v2": [c_uint64, c_void_p, c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
}
_COMPUTE_MODE, _PROHIBITED, _EXCLUSIVE_PROCESS = 20, 2, 3
_DEVICE_UNAVAILABLE = 46
_BYTES = 2**20
# What libcuda needs of the C library. In another root it would get parts of another release.
_GLIBC_PARTS = ("libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")


class _Failure(Exception):
    pass


def _report(**progress: Any) -> None:
    os.write(1, f"\n{json.dumps(progress)}\n".encode())


class _Cuda:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        for name, arguments in PROTOTYPES.items():
            getattr(self._library, name).argtypes = arguments

    def call(self, name: str, *arguments: Any, allow: int = 0) -> bool:
        _report(call=name)
        status = getattr(self._library, name)(*arguments)
        if status not in (0, allow):
            text = c_char_p()
            self._library.cuGetErrorName(status, byref(text))
            _report(status=status)
            raise _Failure(f"{name} fails with {(text.value or b'an unknown error').decode()} ({status})")
        return not status

    def number(self, name: str, *arguments: Any) -> int:
        value = c_int()
        self.call(name, byref(value), *arguments)
        return value.value

    def copy(self, ordinal: int) -> bool:
        """False where the GPU's compute mode gives this process no context."""
        device = self.number("cuDeviceGet", ordinal)
        mode = self.number("cuDeviceGetAttribute", _COMPUTE_MODE, device)
        context, memory = c_void_p(), c_uint64()
        taken = _DEVICE_UNAVAILABLE if mode == _EXCLUSIVE_PROCESS else 0
        if mode == _PROHIBITED or not self.call("cuDevicePrimaryCtxRetain", byref(context), device, allow=taken):
            return False
        sent, received = os.urandom(_BYTES), ctypes.create_string_buffer(_BYTES)
        self.call("cuCtxSetCurrent", context)
        self.call("cuMemAlloc_v2", byref(memory), _BYTES)
        self.call("cuMemcpyHtoD_v2", memory, sent, _BYTES)
        self.call("cuMemcpyDtoH_v2", received, memory, _BYTES)
        if received.raw != sent:
            raise _Failure("A buffer comes back changed")
        self.call("cuMemFree_v2", memory)
        self.call("cuDevicePrimaryCtxRelease_v2", device)
        return True


def _enter(root: str) -> None:
    for name in _GLIBC_PARTS:
        with contextlib.suppress(OSError):
            ctypes.CDLL(name)
    os.chroot(root)
    os.chdir("/")


def main(root: str, action: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        _report(call="dlopen")
        if root != "/":
            _enter(root)
        cuda = _Cuda()
        cuda.call("cuInit", 0)
        count, copied = cuda.number("cuDeviceGetCount"), 0
        for ordinal in range(count if action == "copy" else 0):
            _report(device=ordinal)
            copied += cuda.copy(ordinal)
        _report(count=count, copied=copied)
    except (_Failure, OSError, AttributeError) as error:
        _report(error=str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
