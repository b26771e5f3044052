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


def _architecture(package: Package) -> str:
    return "i686" if package.is_32_bit else "x86_64"


def _section(package: Package) -> list[str]:
    epoch, version, release = _parts(package)
    relations = {"Requires": package.depends, "Provides": package.provides, "Conflicts": package.replaces}
    relations["Obsoletes"] = package.obsoletes
    lines = [f"%package -n {package.name}", f"Version: {version}", f"Release: {release}"]
    lines += [f"Epoch: {epoch}"] if epoch != "0" else []
    lines += ["Summary: fake for tests", "AutoReqProv: no"]
    lines += [f"{tag}: " + re.sub(r" \((.*)\)", r" \1", name) for tag, names in relations.items() for name in names]
    lines += [f"%description -n {package.name}"]
    # rpm runs the old version's %preun after the new one's %post, so what must come last goes in %posttrans.
    scripts = {"%posttrans": package.installed, "%preun": package.removing, "%postun": package.removed}
    for section, script in scripts.items():
        lines += [f"{section} -n {package.name}", script] if script else []
    lines += [f"%files -n {package.name}", *(f"%ghost %attr(644, root, root) {path}" for path in package.generated)]
    return lines + [f"%config(noreplace) {path}" if path.startswith("/etc/") else path for path in package.files]


def _batches(packages: Iterable[Package]) -> list[list[Package]]:
    """Groups that can be the subpackages of one spec, since most of rpmbuild's time goes on starting it."""
    batches: list[list[Package]] = []
    for package in packages:
        fitting = next((batch for batch in batches if all(_can_share(package, other) for other in batch)), None)
        if fitting is None:
            batches.append([package])
        else:
            fitting.append(package)
    return batches


def _can_share(one: Package, other: Package) -> bool:
    return one.name != other.name and one.is_32_bit == other.is_32_bit and not one.files.keys() & other.files.keys()


def _build(batch: list[Package], directory: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, spec = Path(scratch, "root"), Path(scratch, "package.spec")
        root.mkdir()
        lines = ["Name: lab", "Version: 1", "Release: 1", "Summary: lab", "License: GPL-3.0-or-later", "%description"]
        lines += ["%install", f"mkdir -p %{{buildroot}} && cp -a {root}/. %{{buildroot}}"]
        for package in batch:
            write_files(root, package.files)
            lines += _section(package)
        spec.write_text("\n".join(lines) + "\n")
        macros = {"_topdir": scratch, "_dbpath": scratch, "_binary_payload": "w1.gzdio", "_build_id_links": "none"}
        macros |= {"__os_install_post": "%{nil}", "__spec_install_post": "%{nil}", "_buildhost": "lab"}
        defines = [f"--define={name} {value}" for name, value in macros.items()]
        call("rpmbuild", "-bb", "--nodeps", f"--target={_architecture(batch[0])}", *defines, spec)
        for file in Path(scratch).glob("RPMS/*/*.rpm"):
            shutil.move(file, directory)


def build(packages: Iterable[Package], directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda batch: _build(batch, directory), _batches(packages)))


def _streams(name: str, branch: int) -> list[str]:
    """As genmodules.py in NVIDIA/cuda-repo-management has them. The stream without a suffix is the precompiled one."""
    precompiled, dkms, is_open = [str(branch)], [f"{branch}-dkms", "latest-dkms"], [f"{branch}-open", "open-dkms"]
    if re.match(r"kmod-nvidia-\d", name):
        return precompiled
    if "open" in name or branch >= 615:
        return is_open
    return dkms if name in ("kmod-nvidia-latest-dkms", "cuda-drivers") else [*precompiled, *dkms, *is_open]


def driver_streams(packages: Iterable[Package]) -> str:
    """Module metadata. JSON is YAML too."""
    streams: dict[str, list[str]] = {}
    for package in packages:
        epoch, version, release = _parts(package)
        branch = int(version.partition(".")[0])
        # The later Fabric Manager and IMEX belong to no branch.
        for name in _streams(package.name, branch) if branch > 400 else []:
            streams.setdefault(name, []).append(f"{package.name}-{epoch}:{version}-{release}.{_architecture(package)}")
    common = {"name": "nvidia-driver", "version": 1, "context": "00000000", "arch": "x86_64", "summary": "Driver"}
    common |= {"description": "Driver", "license": {"module": ["MIT"]}}
    documents = [
        {"document": "modulemd", "version": 2, "data": common | {"stream": name, "artifacts": {"rpms": rpms}}}
        for name, rpms in streams.items()
    ]
    return "".join(f"---\n{json.dumps(document)}\n...\n" for document in documents)


def security_advisory(packages: Iterable[Package]) -> str:
    """An updateinfo.xml, as libsolv's ext/repo_updateinfoxml.c reads it."""
    listed = "".join(
        '<package name="{}" epoch="{}" version="{}" release="{}" arch="x86_64"/>'.format(package.name, *_parts(package))
        for package in packages
    )
    update = f'<update type="security"><id>LAB-1</id><pkglist><collection>{listed}</collection></pkglist></update>'
    return f"<updates>{update}</updates>"


def publish(root: Path, key: str, *, modules: str = "", advisory: str = "", sign_packages: bool = True) -> None:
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
        for name, text in {"modules.yaml": modules, "updateinfo.xml": advisory}.items():
            if text:
                Path(home, name).write_text(text)
                call("modifyrepo_c", f"--mdtype={Path(name).stem}", Path(home, name), root / "repodata")
        call("gpg", "--homedir", home, "--batch", "--armor", "--detach-sign", root / "repodata/repomd.xml")
