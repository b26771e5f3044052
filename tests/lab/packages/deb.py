"""Builds .deb files and signed apt indexes."""

from __future__ import annotations

import gzip
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..errors import call
from . import keys
from .model import Files, Package, write_files


def _architecture(package: Package) -> str:
    return "i386" if package.is_32_bit else "amd64"


def _control_files(package: Package, size: int) -> Files:
    fields = {
        "Package": package.name,
        "Source": package.source,
        "Version": package.version,
        "Architecture": _architecture(package),
        "Multi-Arch": "same" * package.multiarch,
        "Maintainer": "The lab <lab@example.invalid>",
        "Installed-Size": str(size // 1024 + 1),
        "Depends": ", ".join(package.depends),
        "Provides": ", ".join(package.provides),
        "Conflicts": ", ".join(package.replaces),
        "Replaces": ", ".join(package.replaces),
        "Description": "fake for tests",
    }
    files = {
        "control": "".join(f"{key}: {value}\n" for key, value in fields.items() if value),
        "conffiles": "".join(f"{path}\n" for path in package.files if path.startswith("/etc/") and "/apt/" not in path),
        "postinst": package.installed and f"#!/bin/sh\nset -e\n{package.installed}",
        "prerm": package.removing and f"#!/bin/sh\nset -e\n{package.removing}",
        "postrm": package.removed and f"#!/bin/sh\nset -e\n{package.removed}",
    }
    return {f"DEBIAN/{name}": text for name, text in files.items() if text}


def build(packages: Iterable[Package], directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for package in packages:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "root")
            write_files(root, package.files)
            write_files(root, _control_files(package, sum(path.lstat().st_size for path in root.rglob("*"))))
            file = directory / f"{package.name}_{package.version}_{_architecture(package)}.deb"
            call("dpkg-deb", "-Zgzip", "-z1", "--build", root, file)


def publish(root: Path, key: str, origin: str, suite: str = "", component: str = "main") -> None:
    """Index and sign the packages below root. Without a suite the repository is flat."""
    top = root / "dists" / suite if suite else root
    stanzas = call("apt-ftparchive", "packages", ".", cwd=root).stdout.encode().split(b"\n\n")
    narrow = [stanza for stanza in stanzas if b"\nArchitecture: i386\n" in stanza]
    wide = [stanza for stanza in stanzas if stanza not in narrow]
    by_architecture = {top / component / "binary-amd64": wide, top / component / "binary-i386": narrow}
    for index, listed in (by_architecture if suite else {root: stanzas}).items():
        listing = b"".join(stanza + b"\n\n" for stanza in listed if stanza)
        write_files(index, {"Packages": listing, "Packages.gz": gzip.compress(listing)})
    fields = {"Origin": origin, "Label": origin}
    if suite:
        fields |= {"Suite": suite, "Codename": suite, "Components": component, "Architectures": "amd64 i386"}
    options = [f"-oAPT::FTPArchive::Release::{name}={value}" for name, value in fields.items()]
    (top / "Release").write_text(call("apt-ftparchive", *options, "release", ".", cwd=top).stdout)
    with keys.signer(key) as home:
        gpg = ("gpg", "--homedir", home, "--batch", "--digest-algo=SHA512")
        call(*gpg, "--clearsign", "--output=InRelease", "Release", cwd=top)
        call(*gpg, "--armor", "--detach-sign", "--output=Release.gpg", "Release", cwd=top)
