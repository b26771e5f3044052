"""What comes from Debian: the system that every node starts from, and real packages for the lab's repositories."""

from __future__ import annotations

import os
from pathlib import Path

from . import cache
from .errors import call

SUITE = "trixie"
PACKAGES = (
    "busybox-static ca-certificates containerd containernetworking-plugins dbus iproute2 iptables openssh-server procps"
    " python3 python3-grpcio runc sudo systemd systemd-sysv"
)
OPTIONS = (
    "--mode=root",
    "--variant=apt",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--dpkgopt=path-exclude=/usr/share/man/*",
)
# Fetches the newer containerd and runc from the mirror that mmdebstrap chose, without installing them.
DOWNLOAD = f"""
set -e
mkdir -p /downloads/old /downloads/new
cd /downloads/old
apt-get -qq download containerd runc
cp /etc/apt/sources.list /downloads/sources.list
sed -n 's/ {SUITE} / testing /p' /downloads/sources.list > /etc/apt/sources.list
apt-get -qq update
cd /downloads/new
apt-get -qq download containerd/testing runc/testing
"""


def _host_apt_options() -> list[str]:
    """A machine whose mirror is a snapshot tells apt to accept old indexes. The image is built as the machine says."""
    settings = call("apt-config", "dump", "Acquire::Check-Valid-Until").stdout.splitlines()
    return [f"--aptopt={setting}" for setting in settings]


def _build(directory: Path) -> None:
    root = directory / "root"
    # mmdebstrap mounts /proc and /dev, which must not outlive a build that is killed.
    call(
        *("unshare", "--mount", "mmdebstrap", *OPTIONS, *_host_apt_options(), f"--include={PACKAGES}"),
        '--customize-hook=chroot "$1" sh -c "$DOWNLOAD"',
        *(SUITE, root),
        env=os.environ | {"DOWNLOAD": DOWNLOAD},
    )
    (root / "downloads").rename(directory / "downloads")
    (root / "etc/apt/sources.list").unlink()
    (root / "etc/apt/apt.conf.d/99mmdebstrap").unlink(missing_ok=True)
    for package in (directory / "downloads").glob("*/*.deb"):
        call("dpkg-deb", "--extract", package, package.parent / package.name.partition("_")[0])


def directory() -> Path:
    """Holds root/, and downloads/old and downloads/new with containerd and runc, packed and unpacked."""
    return cache.entry("debian", _build, SUITE, PACKAGES, OPTIONS, DOWNLOAD)


def package(age: str, name: str) -> Path:
    return next((directory() / "downloads" / age).glob(f"{name}_*.deb"))


def unpacked(age: str, name: str) -> Path:
    return directory() / "downloads" / age / name


def package_version(age: str, name: str) -> str:
    return package(age, name).name.split("_")[1]


def upstream_version(age: str, name: str) -> str:
    return package_version(age, name).replace("~", "+").partition("+")[0].partition("-")[0]
