"""What the lab's web server offers, at upstream's paths. Each system's share is built when a node first needs it."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .. import base_image, cache, host, real_packages
from ..kinds import Software
from ..network import GATEWAY
from ..systems import System
from . import containerd, deb, driver, keys, programs, rpm, system, toolkit
from .model import KERNEL, Files, write_files
from .stock import STANDARD, Stock

PORT = 8080
URL = f"http://{GATEWAY}:{PORT}"


def _shared(stock: Stock, directory: Path) -> None:
    deb.build(toolkit.packages(stock.toolkits), directory / "toolkit/stable/deb/amd64")
    deb.publish(directory / "toolkit/stable/deb/amd64", "toolkit", "https://nvidia.github.io/libnvidia-container")
    write_files(directory, {"toolkit/gpgkey": keys.file("toolkit", "asc")})
    containerd.releases(directory, stock)


def _apt(os: System, stock: Stock, directory: Path) -> None:
    is_ubuntu, cuda = os.id == "ubuntu", directory / "cuda" / os.distro / "x86_64"
    # The CUDA repository carries the toolkit as well.
    drivers = (driver.ubuntu if is_ubuntu else driver.debian)(stock.drivers)
    deb.build([*drivers, *toolkit.packages(stock.toolkits)], cuda)
    deb.publish(cuda, "driver", "NVIDIA")
    write_files(cuda, {os.key_file: keys.file("driver", "asc"), "cuda-archive-keyring.gpg": keys.file("driver", "gpg")})

    pool = directory / os.archive / "pool"
    own = [*system.apt("generic"), *driver.canonical(stock, os.version)] if is_ubuntu else system.apt("amd64")
    deb.build(own, pool)
    shutil.copy(base_image.package("old", "runc"), pool)
    for release in map(containerd.build, stock.containerd):
        if release.debian_package:
            shutil.copy(release.debian_package, pool)
        else:
            deb.build([containerd.distribution(release)], pool)
    deb.publish(pool.parent, "distribution", os.id.title(), os.suite)

    docker = directory / "docker" / os.id
    deb.build(containerd.docker(os, stock), docker / "pool")
    deb.publish(docker, "docker", "Docker", os.suite, "stable")
    write_files(docker, {"gpg": keys.file("docker", "asc")})


def _debian_real(directory: Path) -> None:
    pool = directory / "debian-real/pool"
    pool.mkdir(parents=True)
    for file in _debian_files():
        (pool / file.name.replace("%3a", "_")).hardlink_to(file)
    deb.publish(pool.parent, "distribution", "Debian", "trixie")


def _debian_files() -> list[Path]:
    runtimes = (("old", "containerd"), ("new", "containerd"), ("old", "runc"))
    return [*real_packages.pool(), *(base_image.package(*package) for package in runtimes)]


def _dnf(os: System, stock: Stock, directory: Path) -> None:
    host.install(rpm.HOST_NEEDS)
    cuda, drivers = directory / "cuda" / os.distro / "x86_64", list(driver.enterprise_linux(stock, os.major))
    rpm.build(drivers, cuda)
    # Enterprise Linux 10 has no module streams.
    rpm.publish(cuda, "driver", modules=rpm.driver_streams(drivers) if os.major == "9" else "")
    rpm.build(toolkit.packages(stock.toolkits), directory / "toolkit/stable/rpm/x86_64")
    rpm.publish(directory / "toolkit/stable/rpm/x86_64", "toolkit", sign_packages=False)
    rpm.build(system.dnf(os.major), directory / os.archive)
    rpm.publish(directory / os.archive, "distribution")
    docker = directory / "docker/centos" / os.major / "x86_64/stable"
    rpm.build(containerd.docker(os, stock), docker)
    rpm.publish(docker, "docker")
    write_files(cuda, {os.key_file: keys.file("driver", "asc")})
    write_files(directory, {"docker/centos/gpg": keys.file("docker", "asc")})
    (directory / "docker/rhel").symlink_to("centos")


def trees(nodes: Iterable[Software], stock: Stock = STANDARD) -> list[Path]:
    """The directories that, laid over each other, are the server's content for these nodes."""
    code, nodes = Path(__file__).parent, list(nodes)
    inputs = (
        code,
        *programs.inputs(),
        code.parent / "guest/kmod.py",
        code.parent / "systems.py",
        KERNEL,
        base_image.directory(),
        keys.file("driver", "gpg"),
        # A tarball counts by its content, wherever it lies.
        replace(stock, containerd=()),
        *(containerd.build(origin).directory for origin in stock.containerd),
    )
    found = [cache.entry("repositories-shared", partial(_shared, stock), *inputs)]
    if any(software.has_debian_archive for software in nodes):
        real_inputs = (code / "deb.py", keys.file("distribution", "gpg"), *_debian_files())
        found.append(cache.entry("repositories-debian-real", _debian_real, *real_inputs))
    for distro, os in sorted({software.system.distro: software.system for software in nodes}.items()):
        found.append(cache.entry(f"repositories-{distro}", partial(_dnf if os.is_el else _apt, os, stock), *inputs))
    return found


def lay_out(nodes: Iterable[Software], directory: Path, stock: Stock = STANDARD) -> None:
    """Fill a directory with links to the content. A test may remove or replace them without harm to other labs."""

    def link(source: str, path: str) -> None:
        # Two versions of one system both bring the keys, and the toolkit's packages.
        if not Path(path).is_symlink():
            Path(path).symlink_to(source)

    for tree in trees(nodes, stock):
        shutil.copytree(tree, directory, dirs_exist_ok=True, copy_function=link)


def sources(software: Software) -> Files:
    """The files that point a node at its distribution and, as their guides have it, at NVIDIA and Docker."""
    os, nvidia = software.system, bool(software.driver) and software.driver_source == "nvidia"
    if os.is_el:
        return _dnf_sources(software, nvidia=nvidia)
    keyring, archive = f"/usr/share/keyrings/{os.id}-lab-keyring.gpg", os.archive + "-real" * software.real
    files: Files = {
        keyring: keys.file("distribution", "gpg"),
        f"/etc/apt/sources.list.d/{os.id}.sources": (
            f"Types: deb\nURIs: {URL}/{archive}\nSuites: {os.suite}\nComponents: main\nSigned-By: {keyring}\n"
        ),
    }
    toolkit_name = "nvidia-container-toolkit"
    for wanted, key, keyring_name, list_name, path in (
        (nvidia, "driver", "cuda-archive", f"cuda-{os.distro}-x86_64", f"cuda/{os.distro}/x86_64/ /"),
        (software.toolkit, "toolkit", toolkit_name, toolkit_name, "toolkit/stable/deb/$(ARCH) /"),
        (software.containerd_source == "docker", "docker", "docker", "docker", f"docker/{os.id} {os.suite} stable"),
    ):
        if wanted:
            keyring = f"/usr/share/keyrings/{keyring_name}-keyring.gpg"
            files[keyring] = keys.file(key, "gpg")
            files[f"/etc/apt/sources.list.d/{list_name}.list"] = f"deb [signed-by={keyring}] {URL}/{path}\n"
    return files


def _dnf_sources(software: Software, *, nvidia: bool) -> Files:
    os = software.system
    own_key, cuda = f"/etc/pki/rpm-gpg/RPM-GPG-KEY-Rocky-{os.major}", f"cuda/{os.distro}/x86_64"
    files: Files = {own_key: keys.file("distribution", "asc")}
    for wanted, name, path, key, checks in (
        (True, "baseos", os.archive, f"file://{own_key}", "gpgcheck=1"),
        (
            software.containerd_source == "docker",
            "docker-ce-stable",
            "docker/centos/$releasever/$basearch/stable",
            f"{URL}/docker/centos/gpg",
            "gpgcheck=1",
        ),
        (nvidia, f"cuda-{os.distro}-x86_64", cuda, f"{URL}/{cuda}/{os.key_file}", "gpgcheck=1"),
        (
            software.toolkit,
            "nvidia-container-toolkit",
            "toolkit/stable/rpm/$basearch",
            f"{URL}/toolkit/gpgkey",
            "gpgcheck=0\nrepo_gpgcheck=1",
        ),
    ):
        if wanted:
            text = f"[{name}]\nname={name}\nbaseurl={URL}/{path}\nenabled=1\n{checks}\ngpgkey={key}\n"
            files[f"/etc/yum.repos.d/{name}.repo"] = text
    return files


def setting() -> dict[str, Any]:
    """The value of rollout_repositories."""
    signed = {
        name: {"url": f"{URL}/{path}", "key_fingerprint": keys.file(name, "fingerprint").read_text()}
        for name, path in {"driver": "cuda", "toolkit": "toolkit", "docker": "docker"}.items()
    }
    return signed | {"containerd_tarball": {"url": f"{URL}/containerd"}, "runc": {"url": f"{URL}/runc"}}
