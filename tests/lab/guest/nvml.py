"""What the toolkit learns from libnvidia-ml. Like the real toolkit, it needs nothing else of the lab."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

NOT_FOUND = 6
UNSUPPORTED = 3


class NvmlError(Exception):
    pass


@dataclass
class Gpu:
    uuid: str
    device_file: str
    # The UUIDs of its MIG devices, or None where MIG is off.
    instances: list[str] | None


class Nvml:
    def __init__(self) -> None:
        # Enterprise Linux's loader searches /usr/lib64 without a cache. The lab's is Debian's, which does not.
        directory = "/usr/lib64/" if os.path.exists("/etc/redhat-release") else ""
        try:
            self._library = ctypes.CDLL(f"{directory}libnvidia-ml.so.1")
        except OSError:
            raise NvmlError("ERROR_LIBRARY_NOT_FOUND") from None
        self._library.nvmlErrorString.restype = ctypes.c_char_p
        self._call("Init_v2")
        self.version = self._text("SystemGetDriverVersion")

    def gpus(self) -> Iterator[Gpu]:
        for index in range(self._number("DeviceGetCount_v2")):
            handle, mig, pending = ctypes.c_void_p(), ctypes.c_uint(), ctypes.c_uint()
            self._call("DeviceGetHandleByIndex_v2", index, ctypes.byref(handle))
            self._call("DeviceGetMigMode", handle, ctypes.byref(mig), ctypes.byref(pending), allow=UNSUPPORTED)
            device_file = f"/dev/nvidia{self._number('DeviceGetMinorNumber', handle)}"
            yield Gpu(self._text("DeviceGetUUID", handle), device_file, list(self._instances(handle)) if mig else None)

    def _instances(self, gpu: ctypes.c_void_p) -> Iterator[str]:
        for index in range(self._number("DeviceGetMaxMigDeviceCount", gpu)):
            handle = ctypes.c_void_p()
            if self._call("DeviceGetMigDeviceHandleByIndex", gpu, index, ctypes.byref(handle), allow=NOT_FOUND):
                yield self._text("DeviceGetUUID", handle)

    def _call(self, name: str, *arguments: Any, allow: int = 0) -> bool:
        """Whether the function succeeded. Any error but the allowed one is raised."""
        status = self._library[f"nvml{name}"](*arguments)
        if status not in (0, allow):
            raise NvmlError(self._library.nvmlErrorString(status).decode())
        return not status

    def _number(self, name: str, *arguments: Any) -> int:
        number = ctypes.c_uint()
        self._call(name, *arguments, ctypes.byref(number))
        return number.value

    def _text(self, name: str, *arguments: Any) -> str:
        text = ctypes.create_string_buffer(96)
        self._call(name, *arguments, text, len(text))
        return text.value.decode()
