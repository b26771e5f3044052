"""containerd as a package: the distribution's, or Docker's containerd.io."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ...errors import RolloutError
from ...version import Version
from ..facts import OsFacts
from ..os_family import by_family
from ..packages import Index, Package, Repository, Request, Transaction
from . import tarball
from .daemon import UNIT
from .installer import Installer, Node
from .owner import PACKAGES
from .service import systemctl

_DOCKER = "https://download.docker.com/linux"
_DOCKER_DEB_KEY = "9DC858229FC7DD38854AE2D88D81803C0EBFCD88"
_DOCKER_RPM_KEY = "060A61C51B558A7F742B77AAC52FEB6B621E9F35"


def docker_repository(os: OsFacts, options: Mapping[str, Any] | None) -> Repository | None:
    """Docker's repository or its mirror. None where the site's own sources are to be used."""
    release = os["version"].split(".")[0]
    distro = os["id"] if os["id"] in ("ubuntu", "rhel") else by_family(os, debian="debian", rhel="centos")
    deb = Repository("docker", _DOCKER, "gpg", (_DOCKER_DEB_KEY,), os["codename"], "stable", layout="{distro}")
    rpm = Repository("docker", _DOCKER, "../../../gpg", (_DOCKER_RPM_KEY,), layout="{distro}/{release}/{arch}/stable")
    default = by_family(os, debian=deb, rhel=rpm)
    return default.configured(options, distro=distro, release=release, arch=os["arch"])


def offered_packages(index: Index, source: str) -> list[Package]:
    """The source's containerd packages, oldest first."""
    return [package for package in index.offered(PACKAGES[source]).get(PACKAGES[source], []) if package.upstream]


class Packaged(Installer):
    def __init__(self, node: Node, source: str) -> None:
        super().__init__(node)
        self._source = source
        self._name = PACKAGES[source]
        self._packages = node.packages
        self._resolved: Mapping[str, str] = {}

    def resolve(self, wanted: Version) -> Version:
        with self._index() as index:
            return self._simulate(index, wanted)[0]

    def stage(self, wanted: Version) -> tuple[Version, bool]:
        earlier = self._packages.staged("containerd", wanted)
        if earlier and self._packages.interrupted():
            # A half-changed node is a poor base for a new plan, and the old one is still good.
            return self.staged(wanted), False
        self._packages.wait()
        with self._index() as index:
            version, transaction = self._simulate(index, wanted)
            return version, index.stage(transaction, version).changed

    def staged(self, wanted: Version) -> Version:
        staged = self._packages.require_staged("containerd", wanted)
        if self._name not in staged.transaction.request.install:
            raise RolloutError(
                f"The containerd {staged.version} that is staged on this node is not from the {self._source} source.",
                "Run with download_only and this source first, or without offline.",
            )
        self._resolved = staged.transaction.install
        return staged.version

    @contextlib.contextmanager
    def binary(self, version: Version) -> Iterator[str]:
        file = self._packages.require_staged("containerd", version).files.get(self._name)
        if file is None:  # the package is there already, beside a tarball
            yield "/usr/bin/containerd"
            return
        with tarball.work_dir(self.node.host) as directory:
            self._packages.unpack(file, directory)
            yield f"{directory}/usr/bin/containerd"

    def install(self, version: Version) -> None:
        self._packages.install(self._packages.require_staged("containerd", version))
        if self.node.source == "tarball" and self.node.facts:
            tarball.uninstall(self.node.host, self.node.facts)
        if self.node.source != self._source:
            tarball.keep_companions(self._packages)
            systemctl(self.node.host, "daemon-reload")
            systemctl(self.node.host, "reenable", UNIT)

    def outcome(self, version: Version) -> dict[str, str]:
        return {self._name: self._resolved.get(self._name, version.text)}

    @property
    def directory(self) -> str:
        return tarball.PACKAGE_BIN

    def _index(self) -> contextlib.AbstractContextManager[Index]:
        is_docker = self._source == "docker"
        return self._packages.index(
            docker_repository(self.node.os, self.node.repository("docker")) if is_docker else None
        )

    def _simulate(self, index: Index, wanted: Version) -> tuple[Version, Transaction]:
        offered = [(package.upstream, package) for package in offered_packages(index, self._source) if package.upstream]
        fitting = [(version, package) for version, package in offered if wanted.covers(version)]
        if not fitting:
            listing = ", ".join(dict.fromkeys(version.text for version, _package in offered[-6:])) or "none"
            raise RolloutError(
                f"The {self._source} source has no containerd {wanted}. It offers: {listing}.{index.caveat}",
                "Choose one of those, or another source (distro, docker or tarball) with rollout_containerd_source.",
            )
        version, package = fitting[-1]
        conflicting = list(self._packages.versions(name for name in PACKAGES.values() if name != self._name))
        # Docker's package brings its own runc.
        request = Request(
            "containerd", {self._name: package.version}, conflicting, ["runc"] * (self._source == "docker")
        )
        transaction = index.simulate(request)
        self._resolved = transaction.install
        return version, transaction
