"""What apt and dnf have in common: pins, holds, offline installs and recovery."""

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
from ...version import Version
from ..host import STATE_DIR, Host, Output
from . import cache, marks
from .credentials import holds_secret, redact
from .index import Index
from .model import Hold, Package, Request, Staged, version_order
from .repository import LOCK_TIMEOUT, Repository

COMPONENTS = ("driver", "containerd", "toolkit")
REPOSITORIES = ("driver", "toolkit", "docker")

# Names the staged folder while its transaction runs, so that it can be finished after a crash.
_PENDING = f"{STATE_DIR}/pending-transaction"
_SCRATCH = "/var/tmp"
_FLOCK = "hhqqi"


class PackageManager(ABC):
    name: Literal["apt", "dnf"]

    def __init__(self, host: Host, lock_timeout: int = LOCK_TIMEOUT) -> None:
        self.host = host
        self.lock_timeout = lock_timeout
        self.seconds = 0.0  # spent inside the package manager
        self._installed: dict[str, Package] | None = None
        self._exact: dict[str, str] = {}  # each installed package, named so that its 32-bit twin is not meant too
        self._script_failure: RolloutError | None = None  # one that did not stop the transaction

    @abstractmethod
    def pins(self, component: str) -> dict[str, str]:
        """Our pins, as name: package version."""

    @abstractmethod
    def holds(self) -> list[Hold]:
        """Everybody else's."""

    @abstractmethod
    def managed_paths(self) -> list[str]:
        """Every source, key and pin file that we may write, whether it exists or not."""

    @abstractmethod
    def busy(self) -> bool: ...

    @abstractmethod
    def unpack(self, file: str, folder: str) -> None:
        """Extract a package file's contents, running none of its scripts."""

    @abstractmethod
    def is_as_shipped(self, path: str) -> bool:
        """Whether a file is known to be its package's own, unedited."""

    @abstractmethod
    def automatic(self) -> set[str]:
        """The packages that are marked as installed automatically, for the sake of others."""

    @abstractmethod
    def unneeded(self) -> set[str]:
        """The packages that autoremove would take."""

    @abstractmethod
    def mark(self, names: Sequence[str], automatic: bool) -> None: ...

    @abstractmethod
    def rebuild(self, name: str, folder: str) -> str:
        """Make a package file in `folder` from what is installed, and return its path."""

    @abstractmethod
    def _read_installed(self) -> dict[str, Package]: ...

    @abstractmethod
    def _write_pins(self, component: str, versions: Mapping[str, str]) -> None: ...

    @abstractmethod
    def _open_index(self, folder: str, repositories: Sequence[Repository]) -> Index: ...

    @abstractmethod
    def _unfinished(self) -> bool: ...

    @abstractmethod
    def _settle(self) -> None:
        """Finish as much of a cut-short transaction as needs no package file. Never fails."""

    @abstractmethod
    def _transact(self, files: Mapping[str, str], remove: Sequence[str], request: Request | None) -> None:
        """Install files (name: path) and remove packages, with no network. `request` limits what else may go."""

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

    def is_pinned(self, component: str, names: Iterable[str]) -> bool:
        versions = self.versions(names)
        return bool(versions) and self.pins(component) == versions

    def pin(self, component: str, names: Iterable[str]) -> bool:
        """Pin these packages, and no others of the component, as they are installed. True if that changed anything."""
        if not self._unfinished():
            # A run that ended just after its transaction has left the marks to do.
            marks.carry_over(self)
        versions = self.versions(names)
        if self.pins(component) == versions:
            return False
        self._write_pins(component, versions)
        return True

    def foreign_holds(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that somebody else holds at one version."""
        exact = [hold for hold in self.holds() if "*" not in hold.allows]
        return sorted(name for name in names if any(fnmatchcase(name, hold.name) for hold in exact))

    def refuse_held(self, changes: Mapping[str, str | None]) -> None:
        """`changes` has the new version of each package, or None for its removal."""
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
                f"Somebody else holds packages that have to change: {listing}.",
                "Lift that hold if it is no longer wanted; the rollout sets its own pins and lifts no others.",
            )

    @contextlib.contextmanager
    def index(self, *repositories: Repository | None, strict: bool = True) -> Iterator[Index]:
        """The site's sources and these repositories, freshly read. The live package manager is left as it is.

        Unless `strict`, one of these that cannot be read is listed in the index's `failures`, not raised.
        """
        with self.scratch() as folder:
            index = self._open_index(folder, [repository for repository in repositories if repository])
            if strict and index.failures:
                raise next(iter(index.failures.values()))
            yield index

    def staged(self, component: str, version: Version) -> Staged | None:
        """The newest staged transaction for a branch, line or exact version."""
        found = [staged for staged in cache.load_all(self.host, component) if version.covers(staged.version)]
        return found[-1] if found else None

    def require_staged(self, component: str, version: Version) -> Staged:
        staged = self.staged(component, version)
        if staged is None:
            raise RolloutError(
                f"No {component} {version} is staged on this node.",
                "Run the upgrade again, which stages it. With the module, run with download_only first.",
            )
        return staged

    def install(self, staged: Staged) -> None:
        """Carry out a staged transaction, and pin the packages that it asked for by version."""
        self.apply(staged)
        request = staged.transaction.request
        self.pin(request.component, [name for name, version in request.install.items() if version])

    def apply(self, staged: Staged) -> None:
        """Make a staged transaction's source live and carry it out, or what is left of it, with no network."""
        cache.verify(self.host, staged)
        self.wait()
        if self.host.read(_PENDING) != staged.folder:
            self.recover()
        transaction = staged.transaction
        files = {name: path for name, path in staged.files.items() if self._is_due(name, staged)}
        remove = list(self.versions(transaction.remove))
        self.refuse_held({**dict.fromkeys(remove), **{name: transaction.install[name] for name in files}})
        if files or remove:
            marks.note(self, staged)
        self._script_failure = None
        with self._settings(staged.settings):
            self.host.write(_PENDING, staged.folder)
            try:
                self._change(files, remove, transaction.request)
            finally:
                if not self._unfinished():
                    self.host.remove(_PENDING)
        self.expect({name: transaction.install[name] for name in files})
        marks.carry_over(self)
        if self._script_failure:
            raise self._script_failure
        cache.drop_older(self.host, staged)

    def replace(self, files: Mapping[str, str], remove: Sequence[str]) -> None:
        """Install files (name: path) and remove packages, in place of any cut-short transaction."""
        self.host.remove(_PENDING)
        self._change(files, remove, None)

    def expect(self, versions: Mapping[str, str]) -> None:
        wrong = [f"{name} {version}" for name, version in versions.items() if not self.has(name, version)]
        if wrong:
            raise RolloutError(
                f"{self.name} reported success, but did not install {', '.join(wrong)}.",
                f"Look at {self.name}'s log on the node, then run again.",
            )

    def interrupted(self) -> bool:
        """Whether a transaction was cut short. One that is still running does not count."""
        return self._unfinished() and not self.busy()

    def recover(self) -> bool:
        """Finish a transaction that was cut short. Package scripts run, so drain first. True if there was one."""
        self.wait()
        if not self._unfinished():
            return False
        staged = cache.load(self.host, self.host.read(_PENDING) or "")
        if staged and any(not package.complete for package in self._among(staged)):
            self.apply(staged)
            return True
        self._settle()
        self._installed = None
        if self._unfinished() and staged:
            self.apply(staged)
        if self._unfinished():
            broken = ", ".join(name for name, package in self.installed().items() if not package.complete)
            repair = "apt-get --fix-broken install" if self.name == "apt" else "dnf remove --duplicates"
            raise RolloutError(
                f"An earlier {self.name} transaction was cut short and cannot be finished from here: {broken}.",
                f"Repair it with `{repair}`, then run again.",
            )
        return True

    def kept_file(self, name: str, version: str) -> str | None:
        """A file of this package that is already on the node."""
        return cache.find(self.host, name, version)

    def can_rebuild(self, name: str) -> bool:
        """Whether a package file can be made from what is installed."""
        package = self.installed().get(name)
        return package is not None and package.complete

    def displaced(self) -> list[str]:
        """The installed packages that a staged transaction would remove."""
        return list(self.versions(name for staged in cache.load_all(self.host) for name in staged.transaction.remove))

    def wait(self) -> None:
        """Until nobody else is using the package manager."""
        deadline = time.monotonic() + self.lock_timeout
        while self.busy():
            self._installed = None
            if time.monotonic() > deadline:
                raise RolloutError(
                    f"Another program has kept {self.name} busy for {self.lock_timeout} s.",
                    "Let it end, or raise rollout_lock_timeout, then run again.",
                )
            time.sleep(0.5)

    def run(self, *argv: str, env: Mapping[str, str] | None = None) -> Output:
        """Run one of the package manager's programs, on its clock, with no credentials in the output."""
        started = time.monotonic()
        output = self.host.run(*argv, env=env)
        self.seconds += time.monotonic() - started
        return Output(output.rc, redact(output.stdout), redact(output.stderr))

    def real(self, path: str) -> str:
        """A path as a program has to be given it."""
        return str(self.host.path(path))

    @contextlib.contextmanager
    def scratch(self) -> Iterator[str]:
        # Not /tmp, which is often memory: package lists are large.
        self.host.path(_SCRATCH).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="gpufleet-rollout.", dir=self.host.path(_SCRATCH)) as folder:
            os.chmod(folder, 0o755)  # apt fetches as an unprivileged user
            yield f"{_SCRATCH}/{os.path.basename(folder)}"

    def _locked(self, path: str) -> bool:
        """Whether a process holds a POSIX lock on the file. Asking takes no lock."""
        try:
            with self.host.path(path).open("rb") as file:
                answer = fcntl.fcntl(file, fcntl.F_GETLK, struct.pack(_FLOCK, fcntl.F_WRLCK, 0, 0, 0, 0))
        except (FileNotFoundError, PermissionError):
            return False
        return bool(struct.unpack(_FLOCK, answer)[0] != fcntl.F_UNLCK)

    def _change(self, files: Mapping[str, str], remove: Sequence[str], request: Request | None) -> None:
        try:
            if self._unfinished():
                self._settle()
            if files or remove:
                self._transact(files, remove, request)
        finally:
            self._installed = None

    @contextlib.contextmanager
    def _settings(self, settings: Mapping[str, str | None]) -> Iterator[None]:
        """Write sources and keys, and take them back if the transaction fails."""
        before = {path: self.host.read(path) for path in settings}
        self._write_all(settings)
        try:
            yield
        except RolloutError:
            self._write_all(before)
            raise

    def _write_all(self, files: Mapping[str, str | None]) -> None:
        for path, text in files.items():
            if text is None:
                self.host.remove(path)
            elif not holds_secret(text):
                self.host.write(path, text)
            else:
                # A file keeps its mode, and may have had no password before.
                with contextlib.suppress(FileNotFoundError):
                    self.host.path(path).chmod(0o600)
                self.host.write(path, text, mode=0o600)

    def _among(self, staged: Staged) -> list[Package]:
        names = self.versions([*staged.transaction.install, *staged.transaction.remove])
        return [self.installed()[name] for name in names]

    def _is_due(self, name: str, staged: Staged) -> bool:
        version, request = staged.transaction.install[name], staged.transaction.request
        package = self.installed().get(name)
        if package is None or not package.complete:
            return True
        if request.install.get(name) or name in request.prefer:
            return package.version != version
        # A mere dependency may have had an update since staging, which must not be undone.
        return version_order(package.version) < version_order(version)


def _allows(hold: Hold, version: str) -> bool:
    return fnmatchcase(version, hold.allows) or fnmatchcase(version.split(":")[-1], hold.allows)
