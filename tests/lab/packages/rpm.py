"""Builds signed .rpm files and dnf indexes."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..errors import call
from . import keys
from .model import Package, write_files

HOST_NEEDS = {"rpmbuild": "rpm", "createrepo_c": "createrepo-c"}


def _parts(package: Package) -> tuple[str, str, str]:
    epoch, _, rest = package.version.rpartition(":")
    version, _, release = rest.partition("-")
    return epoch or "0", version, release


def _spec(package: Package, root: Path) -> str:
    epoch, version, release = _parts(package)
    relations = {"Requires": package.depends, "Provides": package.provides, "Conflicts": package.replaces}
    lines = [f"Name: {package.name}", f"Version: {version}", f"Release: {release}"]
    lines += [f"Epoch: {epoch}"] if epoch != "0" else []
    lines += ["Summary: stand-in for tests", "License: GPL-3.0-or-later", "AutoReqProv: no"]
    lines += [f"{tag}: " + re.sub(r" \((.*)\)", r" \1", name) for tag, names in relations.items() for name in names]
    lines += ["%description", "%install", f"mkdir -p %{{buildroot}} && cp -a {root}/. %{{buildroot}}"]
    # rpm runs the old version's %preun after the new one's %post, so what must come last goes in %posttrans.
    for section, script in {"%posttrans": package.installed, "%preun": package.removing}.items():
        lines += [section, script] if script else []
    lines += ["%files", *(f"%config(noreplace) {path}" if path.startswith("/etc/") else path for path in package.files)]
    return "\n".join(lines) + "\n"


def _build(package: Package, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, spec = Path(scratch, "root"), Path(scratch, "package.spec")
        root.mkdir()
        write_files(root, package.files)
        spec.write_text(_spec(package, root))
        macros = {"_topdir": scratch, "_dbpath": scratch, "_binary_payload": "w1.gzdio", "_build_id_links": "none"}
        macros |= {"__os_install_post": "%{nil}", "__spec_install_post": "%{nil}", "_buildhost": "lab"}
        call("rpmbuild", "-bb", "--nodeps", *(f"--define={name} {value}" for name, value in macros.items()), spec)
        shutil.move(next(Path(scratch).glob("RPMS/*/*.rpm")), folder)


def build(packages: Iterable[Package], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda package: _build(package, folder), packages))


def driver_streams(packages: Iterable[Package]) -> str:
    """Module metadata: two streams for each branch, and two that float. JSON is YAML too."""
    streams: dict[str, list[str]] = {}
    for package in packages:
        epoch, version, release = _parts(package)
        branch = version.partition(".")[0]
        names = [] if "latest" in package.name or package.name == "cuda-drivers" else [f"{branch}-open", "open-dkms"]
        names += [] if "open" in package.name or int(branch) >= 620 else [f"{branch}-dkms", "latest-dkms"]
        for name in names:
            streams.setdefault(name, []).append(f"{package.name}-{epoch}:{version}-{release}.x86_64")
    common = {"name": "nvidia-driver", "version": 1, "context": "00000000", "arch": "x86_64", "summary": "Driver"}
    common |= {"description": "Driver", "license": {"module": ["MIT"]}}
    documents = [
        {"document": "modulemd", "version": 2, "data": common | {"stream": name, "artifacts": {"rpms": rpms}}}
        for name, rpms in streams.items()
    ]
    return "".join(f"---\n{json.dumps(document)}\n...\n" for document in documents)


def publish(root: Path, key: str, *, modules: str = "", sign_packages: bool = True) -> None:
    with keys.signer(key) as home:
        if sign_packages:
            macros = {"_gpg_name": f"lab {key}", "_gpg_path": home, "__gpg": shutil.which("gpg"), "_dbpath": home}
            call(
                "rpmsign",
                "--addsign",
                *(f"--define={name} {value}" for name, value in macros.items()),
                *root.glob("*.rpm"),
            )
        call("createrepo_c", "--no-database", root)
        if modules:
            Path(home, "modules.yaml").write_text(modules)
            call("modifyrepo_c", "--mdtype=modules", Path(home, "modules.yaml"), root / "repodata")
        call("gpg", "--homedir", home, "--batch", "--armor", "--detach-sign", root / "repodata/repomd.xml")
