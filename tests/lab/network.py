"""A lab's network: one namespace with a bridge, and one for each node. None has a way out."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import LabError, call

NAMESPACES = Path("/run/netns")
# Every lab has the same addresses, so that cached images can hold them.
GATEWAY = "10.77.0.1"

_CLONE_NEWNET = 0x40000000
_CURRENT = "/proc/thread-self/ns/net"
_ORIGINAL = os.open(_CURRENT, os.O_RDONLY) if os.path.exists(_CURRENT) else -1


def _enter(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise LabError(f"Cannot enter the lab's network: {os.strerror(ctypes.get_errno())}.")


@contextmanager
def _visiting(descriptor: int) -> Iterator[None]:
    with open(_CURRENT, "rb") as before:
        _enter(descriptor)
        try:
            yield
        finally:
            _enter(before.fileno())


@contextmanager
def inside(namespace: str) -> Iterator[None]:
    """Move the calling thread, and the threads and programs that it starts, into a namespace."""
    if not (NAMESPACES / namespace).exists():
        raise LabError("The lab is not up. Start it with `make lab-up`, or name another in LAB.")
    with open(NAMESPACES / namespace, "rb") as target, _visiting(target.fileno()):
        yield


@contextmanager
def outside() -> Iterator[None]:
    """Return to the network that this process started in."""
    with _visiting(_ORIGINAL):
        yield


def configure(namespace: str, *commands: str) -> None:
    """Run `ip` commands in a namespace."""
    with inside(namespace):
        call("ip", "-batch", "-", input="\n".join(commands) + "\n")


def create(namespace: str) -> None:
    call("ip", "netns", "add", namespace)
    configure(
        namespace,
        "link set lo up",
        # A fixed address, or the bridge would borrow one from a port and change it as nodes join.
        "link add br0 address 02:00:0a:4d:00:01 type bridge",
        f"address add {GATEWAY}/24 dev br0",
        "link set br0 up",
    )


def attach(namespace: str, node: str, port: str, address: str) -> None:
    """Make the namespace of a node, and plug it into the bridge."""
    own = f"{namespace}.{node}"
    call("ip", "netns", "add", own)
    configure(namespace, f"link add {port} type veth peer name eth0 netns {own}", f"link set {port} master br0 up")
    configure(
        own,
        "link set lo up",
        f"address add {address}/24 dev eth0",
        "link set eth0 up",
        f"route add default via {GATEWAY}",
    )


def remove(namespace: str) -> None:
    for path in [*NAMESPACES.glob(f"{namespace}.*"), *NAMESPACES.glob(namespace)]:
        call("ip", "netns", "delete", path.name)
