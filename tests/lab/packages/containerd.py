"""Debian's real containerd and runc, packed again as Docker and upstream publish them."""

from __future__ import annotations

import hashlib
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path

from .. import base_image
from .model import Files, Package, systemctl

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


def _program(age: str, package: str, name: str) -> Path:
    return next(base_image.unpacked(age, package).glob(f"usr/*bin/{name}")).resolve()


def docker(revision: str) -> Iterator[Package]:
    for age in ("old", "new"):
        files: Files = {f"/usr/bin/{name}": _program(age, "containerd", name) for name in PROGRAMS}
        files["/usr/bin/runc"] = _program(age, "runc", "runc")
        files["/usr/lib/systemd/system/containerd.service"] = UNIT
        files["/etc/containerd/config.toml"] = 'disabled_plugins = ["cri"]\n'
        yield Package(
            "containerd.io",
            f"{base_image.upstream_version(age, 'containerd')}-{revision}",
            files=files,
            provides=["containerd", "runc"],
            replaces=["containerd", "runc"],
            installed="systemctl unmask containerd\nsystemctl enable containerd\n" + systemctl("restart containerd"),
        )


def _checksum(file: Path, name: str) -> None:
    file.with_name(name).write_text(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n")


def releases(folder: Path) -> None:
    for age in ("old", "new"):
        version = base_image.upstream_version(age, "containerd")
        tarball = folder / f"containerd/v{version}/containerd-{version}-linux-amd64.tar.gz"
        tarball.parent.mkdir(parents=True)
        with tarfile.open(tarball, "w:gz", compresslevel=1) as archive:
            for name in PROGRAMS:
                archive.add(_program(age, "containerd", name), f"bin/{name}")
        static = tarball.with_name(tarball.name.replace("containerd-", "containerd-static-"))
        static.hardlink_to(tarball)
        for file in (tarball, static):
            _checksum(file, f"{file.name}.sha256sum")
        runc = folder / f"runc/v{base_image.upstream_version(age, 'runc')}/runc.amd64"
        runc.parent.mkdir(parents=True)
        shutil.copy(_program(age, "runc", "runc"), runc)
        _checksum(runc, "runc.sha256sum")
