"""Fabric Manager, the persistence daemon and nvidia-modprobe. The daemons only note that they run."""

from __future__ import annotations

import sys

from . import driver, kmod, machine


def _note(name: str, *, running: bool) -> None:
    driver.save(machine.state() | {name: running})


def fabric_manager() -> None:
    parser = machine.parser()
    parser.add_argument("-v", "--version", action="store_true")
    parser.add_argument("--stop", action="store_true")
    args, own = parser.parse_args(), machine.package_version()
    if args.version:
        print(f"Fabric Manager version is : {own}")
        return
    state = machine.state()
    if not args.stop:
        if not (state["switches"] and driver.version(state)):
            sys.exit("request to query NVSwitch device information from NVSwitch driver failed")
        if driver.version(state) != own:
            sys.exit(
                f"fabric manager NVIDIA GPU driver interface version {own} don't match with driver version "
                f"{driver.version(state)}. Please update with matching NVIDIA driver package."
            )
    _note("fabric", running=not args.stop and machine.fault("fabric-stuck") is None)


def persistenced() -> None:
    parser = machine.parser()
    parser.add_argument("--stop", action="store_true")
    stop = parser.parse_args().stop
    if not stop and driver.version(machine.state()) != machine.package_version():
        sys.exit("nvidia-persistenced failed to initialize. Check syslog for more details.")
    _note("persistence", running=not stop)


def nvidia_modprobe() -> None:
    parser = machine.parser()
    parser.add_argument("-u", "--unified-memory", action="store_true")
    parser.add_argument("-c", "--create-nvidia-device-file", action="append")
    if kmod.load("nvidia_uvm" if parser.parse_args().unified_memory else "nvidia"):
        sys.exit(1)
