"""A containerd to move to, whichever source it comes from."""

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


class Supply(ABC):
    """One source. Only `install` changes anything live, and it needs no network."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    @abstractmethod
    def folder(self) -> str:
        """Where it installs the binaries."""

    @abstractmethod
    def resolve(self, wanted: Version) -> Version:
        """The newest build of a line, or the exact one, once it is known to be installable. Writes nothing."""

    @abstractmethod
    def stage(self, wanted: Version) -> tuple[Version, bool]:
        """Resolve and download. Returns the build, and whether anything was new."""

    @abstractmethod
    def staged(self, wanted: Version) -> Version:
        """The build that was staged earlier."""

    @abstractmethod
    def binary(self, version: Version) -> contextlib.AbstractContextManager[str]:
        """The staged containerd program, to try a config with."""

    @abstractmethod
    def install(self, version: Version) -> None: ...

    @abstractmethod
    def outcome(self, version: Version) -> dict[str, str]:
        """What will be installed, as name: version, for a diff."""
