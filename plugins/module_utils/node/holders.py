"""Finds the processes that have a GPU open. Command lines are never read: they may hold secrets."""

from __future__ import annotations

import os
import re
import time
from collections import defaultdict
from itertools import islice

from .facts import GpuHolder, GpuHolders
from .gpus import GpuSurvey, kernel_text
from .host import Host

_DEVICE = re.compile(r"/dev/nvidia(\d+|ctl|-uvm)(?: \(deleted\))?$")
_MINOR = re.compile(r"^Device Minor:\s*(\d+)", re.MULTILINE)
_POD = re.compile(r"kubepods\S*?pod([0-9a-f_-]{32,36})")
_UNIT = re.compile(r"/([^/\n]+\.(?:service|scope))(?=/|$)", re.MULTILINE)
_MAX_LISTED = 20
# A proxy may have a million sockets open, and must not use up the time. Programs open their GPU early.
_MAX_FILES = 1024


def gpu_holders(host: Host, survey: GpuSurvey | None = None, seconds: float = 0.3) -> GpuHolders:
    """Lists the GPUs' users by unit or pod and command name, host services first. The search ends after `seconds`.

    With a survey, each has the addresses of its GPUs.
    """
    if not host.exists("/proc/driver/nvidia/version"):
        return GpuHolders(listed=[], complete=True)
    deadline, proc, complete = time.monotonic() + seconds, str(host.path("/proc")), True
    found: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    devices: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for pid in filter(str.isdecimal, os.listdir(proc)):
        if time.monotonic() > deadline:
            complete = False
            break
        try:
            if opened := _open_devices(f"{proc}/{pid}/fd"):
                holder = _identify(host, pid)
                found[holder].append(int(pid))
                devices[holder] |= opened
        except (FileNotFoundError, ProcessLookupError):
            continue  # it has ended
        except OSError:
            complete = False
    names, addresses = _pod_names(host), _addresses(host, survey) if survey and found else {}
    listed = [
        GpuHolder(
            pod=names.get(uid, uid) or None,
            unit=unit or None,
            command=command,
            pid=min(pids),
            gpus=sorted(addresses[minor] for minor in devices[uid, unit, command] & addresses.keys()),
        )
        for (uid, unit, command), pids in sorted(found.items())[:_MAX_LISTED]
    ]
    return GpuHolders(listed=listed, complete=complete and len(found) == len(listed))


def name_holders(host: Host) -> str:
    """A sentence to append to an error, or nothing."""
    holders = gpu_holders(host, seconds=10)
    names = [*map(name_holder, holders["listed"]), *["perhaps others"] * (not holders["complete"])]
    return f" These have a GPU open: {', '.join(names)}." if holders["listed"] else ""


def name_holder(holder: GpuHolder) -> str:
    owner = f"pod {holder['pod']}" if holder["pod"] else holder["unit"]
    return f"{holder['command']} (PID {holder['pid']}{f', {owner}' if owner else ''})"


def _open_devices(directory: str) -> set[str]:
    """What follows /dev/nvidia in their names."""
    opened = set()
    with os.scandir(directory) as files:
        for file in islice(files, _MAX_FILES):
            try:
                if device := _DEVICE.search(os.readlink(file.path)):
                    opened.add(device[1])
            except FileNotFoundError:
                continue  # closed meanwhile
    return opened


def _addresses(host: Host, survey: GpuSurvey) -> dict[str, str]:
    """The GPUs' addresses, by device minor number. Under a driver that hangs, these files hang too."""
    return {
        minor: address
        for address in (() if survey.hangs else survey.indexes)
        for minor in _MINOR.findall(kernel_text(host, f"/proc/driver/nvidia/gpus/{address}/information"))
    }


def _identify(host: Host, pid: str) -> tuple[str, str, str]:
    """Pod UID, unit and command name."""
    groups = host.read(f"/proc/{pid}/cgroup") or ""
    pod, unit = _POD.search(groups), _UNIT.search(groups)
    command = _plain(host.read(f"/proc/{pid}/comm") or "?")
    return (pod[1].replace("_", "-"), "", command) if pod else ("", _plain(unit[1]) if unit else "", command)


def _plain(name: str) -> str:
    """Replaces unsafe characters. A process chooses its own name, which we print on terminals."""
    return re.sub(r"[^\w .:/@+-]", "?", name.strip(), flags=re.ASCII)


def _pod_names(host: Host) -> dict[str, str]:
    """Pod names by UID. The kubelet names each pod's log directory namespace_name_uid."""
    directories = [path.rsplit("/", 1)[1].split("_") for path in host.glob("/var/log/pods/*_*_*")]
    return {parts[-1]: f"{parts[0]}/{parts[1]}" for parts in directories}
