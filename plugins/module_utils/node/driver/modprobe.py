"""modprobe's configuration, and the names under which packages install the driver's module."""

from __future__ import annotations

import posixpath
import re

from ..host import Host

# Packages that can be installed side by side rename nvidia.ko: nvidia-current-open, nvidia-tesla-535, nvidia_384.
RENAMED = r"nvidia(?:[-_](?:current|tesla|legacy|open|\d+(?:xx)?))*"


def modprobe_files(host: Host) -> list[str]:
    """In the order in which modprobe reads them. A file in /etc hides a packaged one of the same name."""
    directories = ("/lib", "/usr/lib", "/usr/local/lib", "/etc")
    files = {
        posixpath.basename(path): path
        for directory in directories
        for path in host.glob(f"{directory}/modprobe.d/*.conf")
    }
    return [files[name] for name in sorted(files)]


def modprobe_settings(host: Host) -> str:
    """The text of all those files, with continued lines joined."""
    return "\n".join(host.read(path) or "" for path in modprobe_files(host)).replace("\\\n", " ").replace("\ufeff", "")


def redirected_name(host: Host) -> str | None:
    """The module that an `install` or `alias` line has `modprobe nvidia` load in its place."""
    text = modprobe_settings(host)
    command = re.search(r"^[ \t]*install[ \t]+nvidia[ \t]+(.*)", text, re.MULTILINE)
    names = re.findall(r"\bmodprobe(?:\s+-\S+)*\s+(nvidia[\w-]*)", command[1]) if command else []
    # A site's own command may load nvidia-uvm and others too.
    names = [name for name in names if not re.search(r"[-_](uvm|modeset|drm|peermem|fs)$", name)]
    names += re.findall(r"^[ \t]*alias[ \t]+nvidia[ \t]+(nvidia[\w-]+)", text, re.MULTILINE)
    return names[0] if names else None
