"""Real containerd and runc binaries, Debian's or the user's, packed again as Docker and upstream publish them."""

from __future__ import annotations

import hashlib
import re
import shutil
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import base_image, cache
from ..errors import LabError, call
from ..systems import System
from .model import Files, Package, systemctl
from .stock import DEBIAN_BUILDS, Stock

PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr")
UNIT = """\
[Unit]
Description=containerd container runtime
After=network.target

[Service]
ExecStart=/usr/bin/containerd
Type=notify
Delegate=yes
KillMode=process
Restart=always
RestartSec=5
TasksMax=infinity

[Install]
WantedBy=multi-user.target
"""


@dataclass(frozen=True)
class Build:
    version: str
    directory: Path  # of PROGRAMS
    runc: str  # which of Debian's two builds goes with it
    debian_package: Path | None = None

    @property
    def package_version(self) -> str:
        """As the distribution's package."""
        return self.debian_package.name.split("_")[1] if self.debian_package else f"{self.version}-1"

    @property
    def runc_version(self) -> str:
        return base_image.upstream_version(self.runc, "runc")

    def files(self) -> Files:
        files: Files = {f"/usr/bin/{name}": (self.directory / name).resolve() for name in PROGRAMS}
        return files | {"/usr/lib/systemd/system/containerd.service": UNIT}


def tarball_version(tarball: Path) -> str:
    """The version in the name of a release tarball."""
    if not (match := re.fullmatch(r"containerd-(?:static-)?(\d+\.\d+\.\d+)-linux-amd64\.tar\.gz", tarball.name)):
        raise LabError(f"{tarball.name} is not named like a release, such as containerd-2.3.7-linux-amd64.tar.gz.")
    return match[1]


def _unpack(tarball: Path, directory: Path) -> None:
    try:
        with tarfile.open(tarball) as archive:
            members = {member.name.removeprefix("./"): member for member in archive if member.isfile()}
            for name in PROGRAMS:
                (directory / name).write_bytes(archive.extractfile(members[f"bin/{name}"]).read())
                (directory / name).chmod(0o755)
    except (tarfile.TarError, EOFError, KeyError) as error:
        raise LabError(f"{tarball} is not a whole containerd release ({error}). Download it again.") from None
    # It runs with the nodes' C library, which may be newer than the machine's.
    script = 'mount --bind "$1" "$0/mnt" && chroot "$0" /mnt/containerd --version'
    result = call("unshare", "--mount", "sh", "-c", script, base_image.directory() / "root", directory, check=False)
    if not re.search(rf" v?{re.escape(tarball_version(tarball))}(?!\d)", result.stdout):
        said = (result.stdout + result.stderr).strip()
        raise LabError(f"{tarball} does not hold the version in its name. Its containerd says: {said}")


def build(origin: str | Path) -> Build:
    """One of Debian's two builds, or that of a release tarball."""
    if isinstance(origin, Path):
        directory = cache.entry("containerd-release", lambda empty: _unpack(origin, empty), origin)
        return Build(tarball_version(origin), directory, "new")
    version, package = base_image.upstream_version(origin, "containerd"), base_image.package(origin, "containerd")
    return Build(version, base_image.unpacked(origin, "containerd") / "usr/bin", origin, package)


def find(name: str, stock: Stock) -> Build:
    """The build with this version, or Debian's of this age."""
    for origin in stock.containerd:
        if name in (origin, build(origin).version):
            return build(origin)
    raise LabError(f"The lab's repositories have no containerd {name}.")


def _runc(age: str) -> Path:
    return next(base_image.unpacked(age, "runc").glob("usr/*bin/runc")).resolve()


_INSTALLED = "systemctl unmask containerd\nsystemctl enable containerd\n" + systemctl("restart containerd")


def distribution(release: Build) -> Package:
    """The distribution's package of a version that Debian did not build."""
    return Package("containerd", release.package_version, ["runc"], release.files(), installed=_INSTALLED)


def docker_revision(system: System) -> str:
    return f"1.el{system.major}" if system.is_el else f"1~{system.id}.{system.version}~{system.suite}"


def docker(system: System, stock: Stock) -> Iterator[Package]:
    for release in map(build, stock.containerd):
        files = release.files() | {"/usr/bin/runc": _runc(release.runc)}
        files["/etc/containerd/config.toml"] = 'disabled_plugins = ["cri"]\n'
        yield Package(
            "containerd.io",
            f"{release.version}-{docker_revision(system)}",
            files=files,
            provides=["containerd", "runc"],
            replaces=["containerd", "runc"],
            installed=_INSTALLED,
        )


def _checksum(file: Path, name: str) -> None:
    file.with_name(name).write_text(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n")


def releases(directory: Path, stock: Stock) -> None:
    for release in map(build, stock.containerd):
        version = release.version
        tarball = directory / f"containerd/v{version}/containerd-{version}-linux-amd64.tar.gz"
        tarball.parent.mkdir(parents=True)
        with tarfile.open(tarball, "w:gz", compresslevel=1) as archive:
            for name in PROGRAMS:
                archive.add((release.directory / name).resolve(), f"bin/{name}")
        static = tarball.with_name(tarball.name.replace("containerd-", "containerd-static-"))
        static.hardlink_to(tarball)
        for file in (tarball, static):
            _checksum(file, f"{file.name}.sha256sum")
    for age in DEBIAN_BUILDS:
        runc = directory / f"runc/v{base_image.upstream_version(age, 'runc')}/runc.amd64"
        runc.parent.mkdir(parents=True)
        shutil.copy(_runc(age), runc)
        _checksum(runc, "runc.sha256sum")
