"""Whether the operating system asks for a reboot after its updates."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..phrases import some
from .host import Host

_FLAG = "/run/reboot-required"
# No other plugin is loaded, since RHEL's subscription-manager goes to the network and rewrites a repository file.
_NEEDS_RESTARTING = ("dnf", "--cacheonly", "--disableplugin=*", "--enableplugin=needs*restarting", "needs-restarting")


class RebootRequests(NamedTuple):
    reasons: list[str]
    unknown: str | None = None  # why the system could not be asked


def reboot_requests(host: Host) -> RebootRequests:
    reasons = []
    if host.exists(_FLAG):
        packages = list(dict.fromkeys((host.read(f"{_FLAG}.pkgs") or "").split()))
        reasons.append(f"{_FLAG} exists{f', for {some(packages)}' if packages else ''}.")
    if host.which("dnf") and not host.which("dpkg"):
        # It exits with 1 for a reboot and for any error, such as a missing plugin.
        answer = host.run(*_NEEDS_RESTARTING, "--reboothint", timeout=60)
        if "Reboot is required" in answer.stdout:
            packages = re.findall(r"^\s+\* (\S+)", answer.stdout, re.M)
            reasons.append(f"needs-restarting lists {some(packages)}.")
        elif answer.rc != 0:
            return RebootRequests(
                reasons, f"dnf needs-restarting cannot say whether a reboot is required: {answer.tail}"
            )
    return RebootRequests(reasons)
