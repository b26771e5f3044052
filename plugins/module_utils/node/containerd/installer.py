"""The interface for installing containerd from a package or from a tarball."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...version import Version
from ..facts import ContainerdFacts, OsFacts
from ..host import Host
from ..packages import PackageManager


@dataclass(frozen=True)
class Node:
    host: Host
    os: OsFacts
    packages: PackageManager
    facts: ContainerdFacts | None
    repositories: Mapping[str, Any]

    @property
    def source(self) -> str | None:
        return self.facts["source"] if self.facts else None

    def repository(self, name: str) -> Mapping[str, Any]:
        return self.repositories.get(name) or {}


class Installer(ABC):
    """Installs containerd from one source. Only `install` changes the running system, and it needs no network."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    @abstractmethod
    def directory(self) -> str:
        """Where it installs the binaries."""

    @abstractmethod
    def resolve(self, wanted: Version) -> Version:
        """Resolves a minor or exact version to the newest version that can be installed. Writes nothing."""

    @abstractmethod
    def stage(self, wanted: Version) -> tuple[Version, bool]:
        """Resolves and downloads. Returns the version, and whether anything was new."""

    @abstractmethod
    def staged(self, wanted: Version) -> Version:
        """The version that was staged earlier."""

    @abstractmethod
    def binary(self, version: Version) -> contextlib.AbstractContextManager[str]:
        """The staged containerd binary, for validating a config."""

    @abstractmethod
    def install(self, version: Version) -> None: ...

    @abstractmethod
    def outcome(self, version: Version) -> dict[str, str]:
        """What will be installed, as name: version, for a diff."""
