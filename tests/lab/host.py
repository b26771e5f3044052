"""What the lab needs from the machine that it runs on."""

from __future__ import annotations

import os
import platform
import shutil
from pathlib import Path

from . import cache
from .errors import call

# A file that the lab uses, and the package that has it on Debian and Ubuntu.
CONTROL_PLANE_NEEDS = {"ip": "iproute2", "openssl": "openssl", "setsid": "util-linux"}
NODE_NEEDS = {
    "/usr/include/stdio.h": "libc6-dev",
    "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring",
    "apt-ftparchive": "apt-utils",
    "gcc": "gcc",
    "gpg": "gpg",
    "gpg-agent": "gpg-agent",
    "mmdebstrap": "mmdebstrap",
    "mount": "mount",
    "ssh": "openssh-client",
    "systemd-nspawn": "systemd-container",
}


def obstacle() -> str | None:
    """Say why this machine cannot run the lab, if it cannot."""
    if platform.system() != "Linux":
        return "The lab needs Linux."
    if platform.machine() != "x86_64":
        return f"The lab needs x86-64: its Kubernetes programs are not packaged for {platform.machine()}."
    if os.geteuid() != 0:
        return "The lab needs root, to make namespaces and boot its nodes."
    if not shutil.which("apt-get"):
        return "The lab needs Debian or Ubuntu, whose tools build its nodes."
    if call("unshare", "--net", "--mount", "true", check=False).returncode:
        return "The lab needs to make namespaces, which this machine forbids. In a container, run it privileged."
    return None


def install(needs: dict[str, str]) -> None:
    """Install the packages that are missing."""

    def missing() -> list[str]:
        return [name for file, name in needs.items() if not (shutil.which(file) or Path("/", file).is_file())]

    if not missing():
        return
    with cache.building("host-packages"):
        if packages := missing():
            env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            # An unreachable third-party source fails the update, but need not fail the install.
            call("apt-get", "update", env=env, check=False)
            call("apt-get", "-oDPkg::Lock::Timeout=300", "install", "-y", "--no-install-recommends", *packages, env=env)
