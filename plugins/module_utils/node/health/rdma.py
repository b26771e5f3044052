"""InfiniBand and RoCE ports, from sysfs. The formats are those of the kernel's drivers/infiniband/core/sysfs.c."""

from __future__ import annotations

import posixpath
import re

from ..facts import RdmaPort
from ..gpus import kernel_text
from ..host import Host

_IFF_UP = 1


def rdma_ports(host: Host) -> list[RdmaPort]:
    """Virtual functions are left out: they come and go with pods, and share their port's link."""
    folders = host.glob("/sys/class/infiniband/*/ports/*")
    return [_port(host, folder) for folder in folders if not host.link(f"{_adapter(folder)}/device/physfn")]


def is_on_bus(host: Host, port: RdmaPort) -> bool:
    return host.exists(f"/sys/bus/pci/devices/{port['address']}")


def _adapter(folder: str) -> str:
    return folder.rsplit("/", 2)[0]


def _port(host: Host, folder: str) -> RdmaPort:
    adapter, number = _adapter(folder), int(posixpath.basename(folder))

    def state(name: str) -> str:
        """As in `4: ACTIVE`."""
        return kernel_text(host, f"{folder}/{name}").partition(": ")[2] or "unreadable"

    rate = re.match(r"(\d+(?:\.5)?) Gb/sec", kernel_text(host, f"{folder}/rate"))
    link_layer = kernel_text(host, f"{folder}/link_layer")
    flags = [kernel_text(host, path) for path in host.glob(f"{adapter}/device/net/*/flags")]
    is_down = bool(flags) and not any(int(flag or "0", 16) & _IFF_UP for flag in flags)
    return RdmaPort(
        device=posixpath.basename(adapter),
        port=number,
        address=posixpath.basename(host.link(f"{adapter}/device") or "") or None,
        link_layer=link_layer,
        state=state("state"),
        physical_state=state("phys_state"),
        rate=float(rate[1]) if rate else None,
        interface_down=link_layer == "Ethernet" and is_down,
    )
