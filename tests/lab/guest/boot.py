"""What firmware, kernel and udev do at each boot. Every mount here is the node's own."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from . import driver, initramfs, kernel_log, kmod, machine, mokutil, rdma
from .machine import MACHINE, RUN

# The kubelet insists on these. They are plain files here, so the machine's own values stay as they are.
KUBELET_SETTINGS = {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}


def _mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", *arguments], check=True)


def _prepare_mounts() -> None:
    for line in Path("/proc/mounts").read_text().splitlines():
        _, point, kind, *_ = line.split()
        if kind in ("cgroup", "cgroup2") or (point, kind) == ("/sys", "tmpfs"):
            _mount("-o", "remount,bind,rw", point)
    for directory in ("/sys/module", "/sys/firmware", "/sys/bus/pci", "/proc/driver"):
        os.makedirs(directory, exist_ok=True)
        _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", directory)
    files = {f"/proc/sys/{name}": f"{value}\n" for name, value in KUBELET_SETTINGS.items()}
    files["/proc/sys/kernel/osrelease"] = f"{machine.KERNEL}\n"
    # A kernel without loadable modules has no /proc/modules to mount on.
    files |= {path: Path(path).read_text() for path in ("/proc/devices", "/proc/modules") if os.path.exists(path)}
    for target, text in files.items():
        machine.write(RUN / Path(target).name, text)
        _mount("--bind", RUN / Path(target).name, target)
    kernel_log.log(f"Linux version {machine.KERNEL}")
    Path("/dev/kmsg").touch()
    # Programs that log there would write over the records of a plain file.
    _mount("--bind", "--read-only", kernel_log.LOG, "/dev/kmsg")
    if machine.hardware()["adapters"] or rdma.CLASS.exists():
        _replace_classes()
    _mount("--make-rshared", "/")


def _replace_classes() -> None:
    """sysfs takes no new directory, so /sys/class becomes one of our own, with the classes that the kubelet reads."""
    _mount("--bind", "--mkdir", "/sys/class", RUN / "class")
    _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", "/sys/class")
    for name in ("net", "block"):
        _mount("--bind", "--mkdir", RUN / "class" / name, f"/sys/class/{name}")


def _show_pci(address: str, vendor: str, device: str, pci_class: str) -> None:
    for name, value in {"vendor": vendor, "device": device, "class": pci_class, "subsystem_vendor": vendor}.items():
        machine.write(driver.PCI / address / name, f"0x{value}\n")


def _listed_modules() -> list[str]:
    files = [*Path("/etc/modules-load.d").glob("*.conf"), *Path("/usr/lib/modules-load.d").glob("*.conf")]
    lines = [line.strip() for file in files if file.exists() for line in file.read_text().splitlines()]
    return [line for line in lines if line[:1].isalpha()]


def _load_real_modules(gpus: list[machine.State]) -> None:
    """As udev does, ask the real modprobe for each GPU's driver. The initramfs is not run."""
    aliases = {f"pci:v000010DEd0000{gpu['device'].upper()}sv000010DEsd00000000bc03sc02i00" for gpu in gpus}
    for name in [*aliases, *["nvidia_uvm"] * bool(gpus), *_listed_modules()]:
        subprocess.run(["modprobe", "--use-blacklist", name], check=False)


def _load_modules(has_gpus: bool) -> None:
    errors = []
    for name, content in initramfs.read(initramfs.path()).items():
        if name.endswith("/nvidia.ko"):
            errors.append(kmod.load("nvidia", content))
    if has_gpus and not kmod.settings("blacklist", "nouveau"):
        errors.append(kmod.load("nouveau"))
    names = ["nvidia", "nvidia_uvm"] if has_gpus and kmod.find("nvidia") else []
    errors += [kmod.load(name) for name in [*names, *_listed_modules()]]
    print(*filter(None, errors), sep="\n", file=sys.stderr)


def boot() -> None:
    _prepare_mounts()
    mokutil.show_variables()
    hardware = machine.hardware()
    gpus = hardware["gpus"]
    if (missing := machine.fault("gpu-missing")) is not None:
        on_disk = kmod.find("nvidia")
        if not missing or (on_disk and kmod.notes(on_disk.read_bytes())["version"].startswith(missing)):
            gpus = gpus[:-1]
    (driver.PCI.parent / "drivers").mkdir()
    _show_pci("0000:00:00.0", "8086", "09a2", "060000")
    for address in hardware["switches"]:
        _show_pci(address, "10de", "22a3", "068000")
    for address in hardware["adapters"]:
        _show_pci(address, "15b3", "1021", "020700")
    rdma.show_ports()
    for gpu in gpus:
        _show_pci(gpu["address"], "10de", gpu["device"], "030200")
        # Ampere remembers MIG mode. Later GPUs forget it, and all forget their instances.
        mig = (MACHINE / f"mig-{gpu['minor']}").exists() and gpu["compute_cap"] == "8.0"
        gpu.update(mig=mig, mig_pending=mig, instances=[])
    devices = "".join(line for line in (RUN / "devices").read_text().splitlines(True) if "nvidia" not in line)
    driver.save(
        {"gpus": gpus, "switches": hardware["switches"], "modules": {}, "devices": devices}, modules_changed=True
    )
    if Path("/usr/bin/kmod").exists():
        _load_real_modules(gpus)
    else:
        _load_modules(bool(gpus))
