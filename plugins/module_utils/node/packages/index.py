"""A private view of the repositories: the site's sources and those that we add, read into a temporary directory."""

from __future__ import annotations

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ...errors import RolloutError
from ...version import Version
from . import cache
from .database import PackageDatabase
from .model import Package, Request, Staged, Transaction, matches, version_order

# Unpacked files, a module build and a new initramfs, as a multiple of the download.
_ROOM_TO_INSTALL = 4


class Index(ABC):
    def __init__(self, packages: PackageDatabase, directory: str) -> None:
        self.packages = packages
        self.host = packages.host
        self.directory = directory
        self.settings: dict[str, str | None] = {}  # the files that make our repositories live
        self.problems: list[str] = []  # the site's sources that could not be read
        self.failures: dict[str, RolloutError] = {}  # the added repositories that could not be read, by name

    @abstractmethod
    def _offered(self, patterns: tuple[str, ...]) -> list[Package]: ...

    @abstractmethod
    def _resolve(self, request: Request) -> Transaction: ...

    @abstractmethod
    def download(self, versions: Mapping[str, str], directory: str) -> dict[str, str]:
        """Fetch these packages and no others, checking signatures. Returns name: path."""

    @abstractmethod
    def providers(self, name: str, among: Iterable[Package]) -> list[Package]:
        """Those of these offered packages whose metadata says that they provide the one of this name."""

    def _download_transaction(self, transaction: Transaction, directory: str) -> dict[str, str]:
        return self.download(transaction.install, directory)

    def _settings_for(self, request: Request) -> dict[str, str | None]:
        return self.settings

    def offered(self, *patterns: str) -> dict[str, list[Package]]:
        """The versions that can be downloaded of each package whose name matches a glob, oldest first."""
        found: dict[str, list[Package]] = {}
        for package in sorted(dict.fromkeys(self._offered(patterns)), key=lambda item: version_order(item.version)):
            found.setdefault(package.name, []).append(package)
        return found

    def provider(self, name: str) -> str | None:
        """The offered package that answers to this name."""
        return next(iter(self.offered(name)), None)

    def missing(self, versions: Mapping[str, str]) -> list[str]:
        """Those of these installed packages that could not be saved for a rollback."""
        return self.not_downloadable({name: versions[name] for name in versions if not self.packages.can_rebuild(name)})

    def not_downloadable(self, versions: Mapping[str, str]) -> list[str]:
        """Those of these packages that are neither in a repository nor kept on the node."""
        wanted = {name: version for name, version in versions.items() if not self.packages.kept_file(name, version)}
        offered = self.offered(*wanted) if wanted else {}
        return sorted(name for name, version in wanted.items() if Package(name, version) not in offered.get(name, []))

    def simulate(self, request: Request) -> Transaction:
        """What the package manager would do. Refuses to change a held package, or to remove more than was allowed."""
        self.packages.refuse_held({**dict.fromkeys(request.remove), **_exact(request)})
        transaction = self._resolve(request)
        self.packages.refuse_held({**dict.fromkeys(transaction.remove), **transaction.install})
        refuse_losses(transaction.remove, request)
        return transaction

    def stage(self, transaction: Transaction, version: Version, notes: Mapping[str, Any] | None = None) -> Staged:
        """Download a transaction into the cache, from where `PackageManager.install` needs no network."""
        directory = cache.directory_for(transaction.request.component, version)
        self.host.path(directory).mkdir(parents=True, exist_ok=True)
        cache.drop_damaged(self.host, directory)
        files = self._download_transaction(transaction, directory)
        self._require_room(sum(self.host.path(path).stat().st_size for path in files.values()) * _ROOM_TO_INSTALL)
        staged = Staged(transaction, version, directory, files, self._settings_for(transaction.request), notes or {})
        return replace(staged, changed=cache.save(self.host, staged))

    @property
    def caveat(self) -> str:
        """A sentence for errors about something that was not found."""
        return f" Some sources could not be read: {' '.join(self.problems[:3])}" if self.problems else ""

    def _require_room(self, size: int) -> None:
        for place in ("/usr", "/var"):
            free = shutil.disk_usage(self.host.path(place)).free if self.host.exists(place) else size
            if free < size:
                raise RolloutError(
                    f"{place} has {free >> 20} MiB free, and the installation needs about {(size >> 20) + 1} MiB.",
                    "Free some disk space, then run again.",
                )


def refuse_losses(removed: Iterable[str], request: Request) -> None:
    lost = sorted(name for name in removed if not matches(name, [*request.remove, *request.may_remove]))
    if lost:
        raise RolloutError(
            f"Changing the {request.component} would also remove {', '.join(lost)}.",
            "Upgrade or remove those packages first.",
        )


def _exact(request: Request) -> dict[str, str]:
    return {name: version for name, version in request.install.items() if version}
