"""InfiniBand and RoCE ports, from sysfs. The formats are those of the kernel's drivers/infiniband/core/sysfs.c."""

from __future__ import annotations

import posixpath
import re

from ..facts import RdmaPort
from ..gpus import kernel_text
from ..host import Host

_IFF_UP = 1


def rdma_ports(host: Host) -> list[RdmaPort]:
    """The physical RDMA ports. Virtual functions are left out: they come and go with pods, and share a port's link."""
    directories = host.glob("/sys/class/infiniband/*/ports/*")
    return [
        _port(host, directory) for directory in directories if not host.link(f"{_adapter(directory)}/device/physfn")
    ]


def is_on_bus(host: Host, port: RdmaPort) -> bool:
    return host.exists(f"/sys/bus/pci/devices/{port['address']}")


def _adapter(directory: str) -> str:
    return directory.rsplit("/", 2)[0]


def _port(host: Host, directory: str) -> RdmaPort:
    adapter, number = _adapter(directory), int(posixpath.basename(directory))

    def state(name: str) -> str:
        """The name in a state file, whose content is like `4: ACTIVE`."""
        return kernel_text(host, f"{directory}/{name}").partition(": ")[2] or "unreadable"

    rate = re.match(r"(\d+(?:\.5)?) Gb/sec", kernel_text(host, f"{directory}/rate"))
    link_layer = kernel_text(host, f"{directory}/link_layer")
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
