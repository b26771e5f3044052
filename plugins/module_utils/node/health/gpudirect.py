"""The GPUDirect modules that a node is set to load at boot, by the rules of systemd-modules-load."""

from __future__ import annotations

import posixpath
import re

from ..driver.modprobe import RENAMED, modprobe_settings
from ..driver.settings import COMPANIONS, extra_modules
from ..host import Host

_DIRS = ("/lib", "/usr/lib", "/usr/local/lib", "/run", "/etc")


def unloaded_at_boot(host: Host) -> dict[str, str]:
    """The modules that are listed and not loaded, each with where it is listed."""
    files = {posixpath.basename(path): path for top in _DIRS for path in host.glob(f"{top}/modules-load.d/*.conf")}
    listed = {
        _module(word): path
        for path in (*files.values(), "/etc/modules")
        for word in re.findall(r"(?:^|[\r\n])[ \t\ufeff]*([\w-]+)", host.read(path) or "")
    }
    command_line = host.read("/proc/cmdline") or ""
    listed |= dict.fromkeys(_arguments(command_line, "modules[-_]load"), "the kernel command line")
    absent = listed.keys() & set(COMPANIONS).difference(extra_modules(host))
    if absent:
        absent -= set(map(_module, re.findall(r"^[ \t]*blacklist[ \t]+(\S+)", modprobe_settings(host), re.M)))
        absent -= set(_arguments(command_line, r"modprobe\.blacklist"))
    return {name: listed[name] for name in sorted(absent)}


def _arguments(command_line: str, key: str) -> list[str]:
    return [_module(name) for names in re.findall(rf"(?<!\S){key}=(\S+)", command_line) for name in names.split(",")]


def _module(name: str) -> str:
    """A module's name as the kernel knows it. Debian's nvidia-current-peermem is nvidia_peermem."""
    return re.sub(rf"^{RENAMED}", "nvidia", name).replace("-", "_")
