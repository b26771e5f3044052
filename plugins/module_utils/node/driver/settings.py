"""Kernel module settings: nouveau, the Grace memory mode, and the modules that load at boot."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from ...version import Version
from ..gpus import loaded_driver
from ..host import Host
from ..system import System, loaded_modules
from .modprobe import modprobe_settings, redirected_name

_NOUVEAU = "/etc/modprobe.d/gpufleet-rollout-nouveau.conf"
# The last value of an option wins, and files are read in order of their names.
_CDMM = "/etc/modprobe.d/zz-gpufleet-rollout-cdmm.conf"
_OPTIONS = "/etc/modprobe.d/gpufleet-rollout-options.conf"
_AT_BOOT = "/etc/modules-load.d/gpufleet-rollout.conf"
SERVICES = ("nvidia-persistenced", "nvidia-fabricmanager", "nvidia-imex")
# A package that leaves may disable its service, and the old one that a rollback brings need not enable it.
_ENABLED = [f"/etc/systemd/system/multi-user.target.wants/{service}.service" for service in SERVICES]
MANAGED_PATHS = (_NOUVEAU, _CDMM, _OPTIONS, _AT_BOOT, *_ENABLED)

_HEADER = "# Written by gpufleet.rollout.\n"
_GRACE = ("2342", "2348", "2941", "31C2")
_CDMM_SINCE = 580
_CDMM_DEFAULT_SINCE = 615
COMPANIONS = ("nvidia_peermem", "nvidia_fs", "gdrdrv", "nv_peer_mem")


def is_grace(system: System) -> bool:
    return any(gpu["device_id"] in _GRACE for gpu in system.gpus)


def extra_modules(host: Host) -> list[str]:
    loaded = loaded_modules(host)
    return [name for name in COMPANIONS if name in loaded or host.exists(f"/sys/module/{name}/initstate")]


def load_extra_modules(host: Host, names: Sequence[str]) -> None:
    """Loads the named companion modules that are absent.

    One that was loaded by hand is gone after a reboot, and a rollback removes our modules-load.d file.
    """
    if host.exists("/proc/driver/nvidia/version"):
        for name in sorted(set(names).intersection(COMPANIONS).difference(extra_modules(host))):
            host.run("modprobe", name, timeout=60)


def resume_services(host: Host, installed: str | None, reconfigured: Collection[str]) -> None:
    """Starts the services that removed packages stopped, if the installed driver is loaded and no reboot follows."""
    if installed is None or loaded_driver(host)[0] != installed:
        return
    for service, link in zip(SERVICES, _ENABLED):
        if host.link(link):
            # One that did not match the driver has hit its start limit. node_verify checks whether the fabric is up.
            host.run("systemctl", "reset-failed", service, timeout=30)
            host.run("systemctl", "restart" if service in reconfigured else "start", service, timeout=300)


def loaded_cdmm(host: Host, system: System, loaded: Version | None) -> bool | None:
    params = host.read("/proc/driver/nvidia/params") if is_grace(system) else None
    if params is None or loaded is None:
        return None
    mode = re.search(r'^CoherentGPUMemoryMode:\s*"?(\w*)', params, re.MULTILINE)
    return _is_cdmm(mode[1] if mode else "", loaded)


def configured_cdmm(host: Host, version: Version) -> bool:
    """The mode that this driver would load in."""
    names = "|".join(_either_dash(name) for name in ("nvidia", redirected_name(host)) if name)
    lines = re.findall(rf"^\s*options\s+(?:{names})\s.*", modprobe_settings(host), re.MULTILINE)
    text = " ".join([*lines, *re.findall(r"\bnvidia\.(\S+)", host.read("/proc/cmdline") or "")])
    modes = re.findall(r'NVreg_CoherentGPUMemoryMode="?(\w*)', text)
    return _is_cdmm(modes[-1] if modes else "", version)


def supports_cdmm(version: Version) -> bool:
    return version.parts[0] >= _CDMM_SINCE


def cdmm_settings(host: Host, version: Version, cdmm: bool | None) -> dict[str, str]:
    """The file that gives this mode, unless the node would get it anyway."""
    if cdmm is None or not supports_cdmm(version) or configured_cdmm(host, version) == cdmm:
        return {}
    return {_CDMM: f"{_HEADER}options nvidia NVreg_CoherentGPUMemoryMode={'driver' if cdmm else 'numa'}\n"}


def boot_settings(host: Host, system: System) -> dict[str, str]:
    """The files, new or changed, with which a reboot brings back what is loaded now and keeps nouveau away."""
    files = {}
    if not host.exists(_NOUVEAU):
        # Also where a package has one: that may leave with the old branch.
        files[_NOUVEAU] = f"{_HEADER}blacklist nouveau\noptions nouveau modeset=0\n"
    listed = [line for line in (host.read(_AT_BOOT) or "").splitlines() if line and not line.startswith("#")]
    wanted = {*extra_modules(host), *["ib_umad"] * system.nvlink5}
    if wanted - set(listed):
        files[_AT_BOOT] = _HEADER + "".join(f"{name}\n" for name in sorted({*listed, *wanted}))
    return files


def renamed_options(host: Host, name: str) -> dict[str, str]:
    """The file that keeps the options of a renamed module, and of those that go with it, under their usual names.

    `options nvidia-tesla-535-uvm` says nothing of nvidia-uvm, and its file is unlinked when the old packages leave.
    """
    pattern = rf"^[ \t]*options[ \t]+{_either_dash(name)}([-_](?:uvm|modeset|drm|peermem))?[ \t]+(.*\S)"
    found = re.findall(pattern, modprobe_settings(host), re.MULTILINE) if name != "nvidia" else []
    text = _HEADER + "".join(f"options nvidia{suffix} {options}\n" for suffix, options in found)
    return {_OPTIONS: text} if found and host.read(_OPTIONS) != text else {}


def blocks_nouveau(host: Host) -> bool:
    return re.search(r"^\s*blacklist\s+nouveau\b", modprobe_settings(host), re.MULTILINE) is not None


def _either_dash(name: str) -> str:
    """A pattern for a module's name, in which modprobe takes - and _ for the same."""
    return re.sub("[-_]", "[-_]", name)


def _is_cdmm(mode: str, version: Version) -> bool:
    return supports_cdmm(version) and (mode == "driver" if mode else version.parts[0] >= _CDMM_DEFAULT_SINCE)
