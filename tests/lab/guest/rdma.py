"""InfiniBand ports in sysfs, in the formats of the kernel's drivers/infiniband/core/sysfs.c."""

from __future__ import annotations

from pathlib import Path

from . import driver, machine

CLASS = Path("/sys/class/infiniband")
_UP = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)"}
_DOWN = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"}


def show_ports() -> None:
    """Each adapter has one port. The last one has no cable, and the first one takes the faults."""
    adapters = machine.hardware()["adapters"]
    for number, address in enumerate(adapters):
        files = _DOWN if address == adapters[-1] else _UP
        if number == 0 and machine.fault("ib-link-down") is not None:
            files = _DOWN
        directory = CLASS / f"mlx5_{number}"
        for name, text in {**files, "link_layer": "InfiniBand"}.items():
            machine.write(directory / "ports/1" / name, f"{text}\n")
        if not (directory / "device").exists():
            (directory / "device").symlink_to(driver.PCI / address)
