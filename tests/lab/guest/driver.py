"""The kernel's side of the driver: what loading it takes, and what then shows in /proc, /sys and /dev."""

from __future__ import annotations

import json
import os
import shutil
import stat
from pathlib import Path

from . import machine
from .machine import RUN, State

PCI = Path("/sys/bus/pci/devices")
VENDOR_SIGNER = "Canonical Ltd. Kernel Module Signing"


def version(state: State) -> str:
    return str(state["modules"].get("nvidia", {}).get("version", ""))


def branch(state: State) -> int:
    return machine.numbers(version(state))[0]


def gpus(state: State) -> list[State]:
    """The GPUs that the loaded driver runs."""
    if not version(state):
        return []
    is_open = state["modules"]["nvidia"]["license"] != "NVIDIA"

    def runs(gpu: State) -> bool:
        if float(gpu["compute_cap"]) < 7.5:
            return not is_open and branch(state) <= 580
        return is_open or not gpu["open_only"]

    return [gpu for gpu in state["gpus"] if runs(gpu)]


def refusal(state: State, name: str, info: dict[str, str]) -> str | None:
    """Why the kernel does not take this module, in the words of its error number."""
    if machine.fault("secure-boot") not in (None, "enrolled") and info.get("signer") not in (None, VENDOR_SIGNER):
        return "Key was rejected by service"
    if name == "nvidia":
        broken = machine.fault("driver-does-not-load")
        if broken is not None and info["version"].startswith(broken):
            return "Exec format error"
        if "nouveau" in state["modules"] or not gpus(state | {"modules": {name: info}}):
            return "No such device"
    elif name.startswith("nvidia") and info["version"] != version(state):
        return "Invalid argument"
    return None


def device_nodes(state: State) -> dict[str, tuple[int, int]]:
    nodes = {f"/dev/nvidia{gpu['minor']}": (195, gpu["minor"]) for gpu in gpus(state)}
    if "nvidia_uvm" in state["modules"]:
        # The kernel picks this major number, so a spec that was saved under another driver goes stale.
        major = 500 + branch(state) % 11
        nodes |= {"/dev/nvidia-uvm": (major, 0), "/dev/nvidia-uvm-tools": (major, 1)}
    if version(state):
        nodes["/dev/nvidiactl"] = (195, 255)
    return nodes


def mig_devices(gpu: State) -> list[State]:
    """GPU instances that have a compute instance, and so can be used."""
    return [instance for instance in gpu["instances"] if instance["compute"]]


def library_view(state: State) -> str:
    """The state as the fake libnvidia-ml reads it: the driver, then each GPU followed by its MIG instances."""
    # nvmlGpuFabricState_t: not supported, in progress, completed.
    fabric = 0 if not state["switches"] else 3 if state.get("fabric") else 2
    lines = [f"driver {version(state)}"]
    for gpu in gpus(state):
        mig = f"{gpu['mig']:d} {gpu['mig_pending']:d}" if gpu["profiles"] else "-1 -1"
        identity = "{minor} {address} {device} {uuid} {memory} {compute_cap}".format_map(gpu)
        lines.append(f"gpu {identity} {mig} {fabric} {state.get('persistence', False):d} {gpu['name']}")
        instance = "instance {id} {profile_id} {start}:{size} {compute:d} {uuid} {profile}"
        lines += map(instance.format_map, gpu["instances"])
    return "\n".join(lines) + "\n"


def _proc_files(state: State) -> dict[str, str]:
    module = state["modules"]["nvidia"]
    kind = "x86_64 Kernel Module" if module["license"] == "NVIDIA" else "Open Kernel Module for x86_64"
    build = "" if module["license"] == "NVIDIA" else "Release Build  (builder@lab)  "
    params = {"ModifyDeviceFiles": "1", "DeviceFileMode": "438", "EnableGpuFirmware": "18", "RmProfilingAdminOnly": "1"}
    params |= {key: value for key, value in module["options"].items() if key in params}
    if branch(state) >= 580:
        params["CoherentGPUMemoryMode"] = '"' + module["options"].get("CoherentGPUMemoryMode", "") + '"'
    files = {
        "nvidia/version": f"NVRM version: NVIDIA UNIX {kind}  {version(state)}  {build}Mon Jun  1 08:00:00 UTC 2026\n"
        "GCC version:  gcc version 14.2.0 (Debian 14.2.0-19) \n",
        "nvidia/params": "".join(f"{key}: {value}\n" for key, value in params.items()),
    }
    for gpu in gpus(state):
        files[f"nvidia/gpus/{gpu['address']}/information"] = (
            f"Model: \t\t {gpu['name']}\nIRQ:   \t\t 0\nGPU UUID: \t {gpu['uuid']}\nBus Type: \t PCIe\n"
            f"Bus Location: \t {gpu['address']}\nDevice Minor: \t {gpu['minor']}\n"
            f"GPU Firmware: \t {version(state)}\nGPU Excluded:\t No\n"
        )
    for address in state["switches"]:
        files[f"nvidia-nvswitch/devices/{address}/information"] = f"Bus Location: {address}\n"
    return files


def users(state: State, name: str) -> list[str]:
    return [other for other, info in state["modules"].items() if info.get("depends") == name]


def _show_modules(state: State) -> None:
    for directory in [*Path("/sys/module").iterdir(), *Path("/proc/driver").iterdir()]:
        shutil.rmtree(directory)
    listing = ""
    for name, info in state["modules"].items():
        holders = users(state, name)
        listing += f"{name} 1048576 {len(holders)} {''.join(f'{h},' for h in holders) or '-'} Live 0x0000000000000000\n"
        for file, text in {"refcnt": len(holders), "initstate": "live", "version": info.get("version")}.items():
            if text is not None:
                machine.write(Path("/sys/module", name, file), f"{text}\n")
    for path, text in (_proc_files(state) if version(state) else {}).items():
        machine.write(Path("/proc/driver", path), text)
    # These two are mounted over files in /proc, so they must be written in place.
    (RUN / "modules").write_text(listing)
    names = {"/dev/nvidiactl": ("nvidia", "nvidiactl"), "/dev/nvidia-uvm": ("nvidia-uvm",)}
    majors = "".join(f"{major} {n}\n" for path, (major, _) in device_nodes(state).items() for n in names.get(path, ()))
    (RUN / "devices").write_text(state["devices"].replace("\nBlock", f"{majors}\nBlock"))


def _show_devices(state: State) -> None:
    for old in Path("/dev").glob("nvidia*"):
        old.unlink()
    for path, number in device_nodes(state).items():
        os.mknod(path, stat.S_IFCHR, os.makedev(*number))
        os.chmod(path, 0o666)
    bound = {gpu["address"]: "nouveau" for gpu in state["gpus"] if "nouveau" in state["modules"]}
    bound |= {gpu["address"]: "nvidia" for gpu in gpus(state)}
    bound |= {address: "nvidia-nvswitch" for address in state["switches"] if version(state)}
    for device in PCI.iterdir():
        (device / "driver").unlink(missing_ok=True)
        if device.name in bound:
            (PCI.parent / "drivers" / bound[device.name]).mkdir(exist_ok=True)
            (device / "driver").symlink_to(f"../../drivers/{bound[device.name]}")


def save(state: State, *, modules_changed: bool = False) -> None:
    if modules_changed:
        _show_modules(state)
        _show_devices(state)
    machine.write(RUN / "kernel.json", json.dumps(state))
    machine.write(RUN / "nvml", library_view(state))
