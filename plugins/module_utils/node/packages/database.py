"""The node's package database: what is installed, held and marked, and how to run the package manager's binaries."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from ...errors import RolloutError
from ...url_credentials import redact
from ..host import Host, Output
from . import cache
from .model import Hold, Package
from .repository import LOCK_TIMEOUT

_SCRATCH = "/var/tmp"
_FLOCK = "hhqqi"


class PackageDatabase(ABC):
    name: Literal["apt", "dnf"]
    binary: str
    repair_command: str  # for the user, after a transaction that was cut short

    def __init__(self, host: Host, lock_timeout: int = LOCK_TIMEOUT) -> None:
        self.host = host
        self.lock_timeout = lock_timeout
        self.seconds = 0.0  # spent inside the package manager
        self._installed: dict[str, Package] | None = None
        self._exact: dict[str, str] = {}  # each installed package, named so that its 32-bit twin is not meant too

    @abstractmethod
    def holds(self) -> list[Hold]:
        """The holds and pins that gpufleet.rollout did not set."""

    @abstractmethod
    def busy(self) -> bool: ...

    @abstractmethod
    def unpack(self, file: str, directory: str) -> None:
        """Extract a package file's contents, running none of its scripts."""

    @abstractmethod
    def is_as_shipped(self, path: str) -> bool:
        """Whether a file is known to be its package's own, unedited."""

    @abstractmethod
    def owner(self, path: str) -> str | None:
        """The package that a file belongs to."""

    @abstractmethod
    def automatic(self) -> set[str]:
        """The packages that are marked as installed automatically, for the sake of others."""

    @abstractmethod
    def unneeded(self) -> set[str]:
        """The packages that autoremove would take."""

    @abstractmethod
    def mark(self, names: Sequence[str], automatic: bool) -> None: ...

    @abstractmethod
    def rebuild(self, name: str, directory: str) -> str:
        """Make a package file in `directory` from what is installed, and return its path."""

    @abstractmethod
    def _read_installed(self) -> dict[str, Package]: ...

    @abstractmethod
    def _unfinished(self) -> bool: ...

    def installed(self) -> dict[str, Package]:
        if self._installed is None:
            self._installed = self._read_installed()
        return self._installed

    def versions(self, names: Iterable[str]) -> dict[str, str]:
        """The package versions of those of `names` that are installed."""
        installed = self.installed()
        return {name: installed[name].version for name in sorted(names) if name in installed}

    def has(self, name: str, version: str) -> bool:
        package = self.installed().get(name)
        return package is not None and package.complete and package.version == version

    def foreign_holds(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that a hold or pin, other than our own, keeps at one version."""
        exact = [hold for hold in self.holds() if "*" not in hold.allows]
        return sorted(name for name in names if any(fnmatchcase(name, hold.name) for hold in exact))

    def refuse_held(self, changes: Mapping[str, str | None]) -> None:
        """Refuses changes that a hold forbids. `changes` has each package's new version, or None for its removal."""
        current = self.versions(changes)
        blocked: dict[str, list[str]] = {}
        for hold in self.holds():
            for name, version in changes.items():
                allowed = version is not None and _allows(hold, version)
                if name in current and current[name] != version and fnmatchcase(name, hold.name) and not allowed:
                    blocked.setdefault(hold.where, []).append(name)
        if blocked:
            listing = "; ".join(f"{', '.join(sorted(set(names)))} ({where})" for where, names in blocked.items())
            raise RolloutError(
                f"Packages that have to change are held or pinned outside gpufleet.rollout: {listing}.",
                "Remove that hold or pin if it is no longer wanted. gpufleet.rollout only removes its own pins.",
            )

    def interrupted(self) -> bool:
        """Whether a transaction was cut short. One that is still running does not count."""
        return self._unfinished() and not self.busy()

    def kept_file(self, name: str, version: str) -> str | None:
        """A file of this package that is already on the node."""
        return cache.find(self.host, name, version)

    def can_rebuild(self, name: str) -> bool:
        """Whether a package file can be made from what is installed."""
        package = self.installed().get(name)
        return package is not None and package.complete

    def run(self, *argv: str, env: Mapping[str, str] | None = None) -> Output:
        """Runs a package manager command, adds its time to `seconds`, and redacts credentials from its output."""
        started = time.monotonic()
        output = self.host.run(*argv, env=env)
        self.seconds += time.monotonic() - started
        return Output(output.rc, redact(output.stdout), redact(output.stderr))

    def real(self, path: str) -> str:
        """A path as a command has to be given it."""
        return str(self.host.path(path))

    @contextlib.contextmanager
    def scratch(self) -> Iterator[str]:
        # Not /tmp, which is often memory: package lists are large.
        self.host.path(_SCRATCH).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="gpufleet-rollout.", dir=self.host.path(_SCRATCH)) as directory:
            os.chmod(directory, 0o755)  # apt fetches as an unprivileged user
            yield f"{_SCRATCH}/{os.path.basename(directory)}"

    def _locked(self, path: str) -> bool:
        """Whether a process holds a POSIX lock on the file. Asking takes no lock."""
        try:
            with self.host.path(path).open("rb") as file:
                answer = fcntl.fcntl(file, fcntl.F_GETLK, struct.pack(_FLOCK, fcntl.F_WRLCK, 0, 0, 0, 0))
        except (FileNotFoundError, PermissionError):
            return False
        return bool(struct.unpack(_FLOCK, answer)[0] != fcntl.F_UNLCK)


def _allows(hold: Hold, version: str) -> bool:
    return fnmatchcase(version, hold.allows) or fnmatchcase(version.split(":")[-1], hold.allows)
