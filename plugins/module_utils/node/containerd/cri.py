"""Asks a container runtime what the kubelet asks it. Few nodes have crictl, so this speaks just enough gRPC."""

from __future__ import annotations

import contextlib
import os
import posixpath
import socket
import struct
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ..host import Host

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _GO_AWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_INITIAL_WINDOW_SIZE = 4
_WINDOW = 1 << 30


@dataclass(frozen=True)
class Identity:
    name: str  # containerd, cri-o
    version: str


class Cri:
    def __init__(self, host: Host, address: str) -> None:
        self._host = host
        self._address = address

    def listener(self) -> int | None:
        """The PID of the process that listens on the socket."""
        try:
            with self._connect(5) as connection:
                credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        except PermissionError:
            raise
        except OSError:
            return None
        return int(struct.unpack("3i", credentials)[0]) or None

    def identity(self) -> Identity | None:
        reply = self._call("RuntimeService/Version")
        if reply is None:
            return None
        return Identity(*(b"".join(_fields(reply, number)).decode("utf-8", "replace") for number in (2, 3)))

    def is_serving(self) -> bool:
        """Whether CRI's runtime and image services both answer. They do once the runtime has recovered its pods."""
        return all(self._call(method) is not None for method in ("RuntimeService/Status", "ImageService/ImageFsInfo"))

    def remove_pods(self, only: Collection[str] | None = None) -> None:
        """Stops and removes all pods, or those with these IDs, ignoring failures. The kubelet recreates its own."""
        for pod in _fields(self._call("RuntimeService/ListPodSandbox") or b"", 1):
            for identifier in _fields(pod, 1):
                if only is not None and identifier.decode() not in only:
                    continue
                request = bytes([1 << 3 | 2, len(identifier)]) + identifier
                self._call("RuntimeService/StopPodSandbox", request, timeout=60)
                self._call("RuntimeService/RemovePodSandbox", request, timeout=60)

    @contextlib.contextmanager
    def _connect(self, timeout: float) -> Iterator[socket.socket]:
        # Through its directory's descriptor, since a socket's path may have only 107 bytes.
        directory = os.open(self._host.path(posixpath.dirname(self._address)), os.O_PATH)
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(timeout)
                connection.connect(f"/proc/self/fd/{directory}/{posixpath.basename(self._address)}")
                yield connection
        finally:
            os.close(directory)

    def _call(self, method: str, request: bytes = b"", timeout: float = 5) -> bytes | None:
        """The reply, or None where the call fails: gRPC then sends no message."""
        try:
            with self._connect(timeout) as connection:
                connection.sendall(_request(f"/runtime.v1.{method}", request))
                body = _response(connection)
        except OSError:
            return None
        return body[5:] if body else None


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def _request(path: str, message: bytes) -> bytes:
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": path,
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    block = b"".join(
        b"\0" + bytes([len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
        for name, value in headers.items()
    )
    return (
        _PREFACE
        + _frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SIZE, _WINDOW))
        + _frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _WINDOW))
        + _frame(_HEADERS, _END_HEADERS, 1, block)
        + _frame(_DATA, _END_STREAM, 1, struct.pack(">BI", 0, len(message)) + message)
    )


def _response(connection: socket.socket) -> bytes:
    body = b""
    with connection.makefile("rb") as stream:
        while len(head := stream.read(9)) == 9:
            kind, flags = head[3], head[4]
            payload = stream.read(int.from_bytes(head[:3], "big"))
            if kind == _DATA:
                body += payload
            elif kind == _SETTINGS and not flags & _ACK:
                connection.sendall(_frame(_SETTINGS, _ACK, 0, b""))
            if kind in (_RESET, _GO_AWAY) or (kind in (_DATA, _HEADERS) and flags & _END_STREAM):
                break
    return body


def _fields(message: bytes, number: int) -> Iterator[bytes]:
    """The strings or messages with this number in a protobuf message. CRI has no fixed-width fields."""
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        value, position = _varint(message, position)
        if tag & 7 == 2:
            if tag >> 3 == number:
                yield message[position : position + value]
            position += value


def _varint(message: bytes, position: int) -> tuple[int, int]:
    value = 0
    for shift, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << 7 * shift
        if byte < 0x80:
            return value, position + shift + 1
    return 0, len(message)
