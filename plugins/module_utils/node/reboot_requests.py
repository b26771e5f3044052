"""Whether the operating system asks for a reboot after its updates."""

from __future__ import annotations

import re

from ..phrases import some
from .host import Host

_FLAG = "/run/reboot-required"
# No other plugin is loaded, since RHEL's subscription-manager goes to the network and rewrites a repository file.
_NEEDS_RESTARTING = ("dnf", "--cacheonly", "--disableplugin=*", "--enableplugin=needs*restarting", "needs-restarting")


def reboot_requests(host: Host) -> list[str]:
    requests = []
    if host.exists(_FLAG):
        packages = list(dict.fromkeys((host.read(f"{_FLAG}.pkgs") or "").split()))
        requests.append(f"{_FLAG} exists{f', for {some(packages)}' if packages else ''}.")
    if host.which("dnf") and not host.which("dpkg"):
        # It exits with 1 for a reboot and for any error, such as a missing plugin.
        said = host.run(*_NEEDS_RESTARTING, "--reboothint", timeout=60).stdout
        if "Reboot is required" in said:
            packages = re.findall(r"^\s+\* (\S+)", said, re.M)
            requests.append(f"needs-restarting lists {some(packages)}.")
    return requests
