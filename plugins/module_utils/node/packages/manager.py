"""Package transactions, for apt and dnf alike: pins, offline installs and recovery."""

from __future__ import annotations

import contextlib
import time
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ...errors import RolloutError
from ...url_credentials import holds_secret
from ...version import Version
from ..host import STATE_DIR
from . import cache, marks
from .database import PackageDatabase
from .index import Index
from .model import Package, Request, Staged, version_order
from .repository import Repository

# Names the staged directory while its transaction runs, so that it can be finished after a crash.
_PENDING = f"{STATE_DIR}/pending-transaction"


class PackageManager(PackageDatabase):
    _script_failure: RolloutError | None = None  # one that did not stop the transaction

    @abstractmethod
    def pins(self, component: str) -> dict[str, str]:
        """Our pins, as name: package version."""

    @abstractmethod
    def managed_paths(self, components: Iterable[str], repositories: Collection[str]) -> list[str]:
        """Every source, key and pin file that we may write for them, whether it exists or not."""

    @abstractmethod
    def _write_pins(self, component: str, versions: Mapping[str, str]) -> None: ...

    @abstractmethod
    def _open_index(self, directory: str, repositories: Sequence[Repository]) -> Index: ...

    @abstractmethod
    def _settle(self) -> None:
        """Finish as much of a cut-short transaction as needs no package file. Never fails."""

    @abstractmethod
    def _transact(self, files: Mapping[str, str], remove: Sequence[str], request: Request | None) -> None:
        """Install files (name: path) and remove packages, with no network. `request` limits what else may go."""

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

    @contextlib.contextmanager
    def index(self, *repositories: Repository | None, strict: bool = True) -> Iterator[Index]:
        """The site's sources and these repositories, freshly read. The live package manager is left as it is.

        Unless `strict`, one of these that cannot be read is listed in the index's `failures`, not raised.
        """
        with self.scratch() as directory:
            index = self._open_index(directory, [repository for repository in repositories if repository])
            if strict and index.failures:
                raise next(iter(index.failures.values()))
            yield index

    def staged(self, component: str, version: Version) -> Staged | None:
        """The newest staged transaction for a branch, minor version or exact version."""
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
        if self.host.read(_PENDING) != staged.directory:
            self.recover()
        transaction = staged.transaction
        files = {name: path for name, path in staged.files.items() if self._is_due(name, staged)}
        remove = list(self.versions(transaction.remove))
        self.refuse_held({**dict.fromkeys(remove), **{name: transaction.install[name] for name in files}})
        if files or remove:
            marks.note(self, staged)
        self._script_failure = None
        with self._settings(staged.settings):
            self.host.write(_PENDING, staged.directory)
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
            raise RolloutError(
                f"An earlier {self.name} transaction was interrupted, "
                f"and these packages cannot be repaired automatically: {broken}.",
                f"Repair them with `{self.repair_command}`, then run again.",
            )
        return True

    def displaced(self) -> list[str]:
        """The installed packages that a staged transaction would remove."""
        return list(self.versions(name for staged in cache.load_all(self.host) for name in staged.transaction.remove))

    def wait(self) -> None:
        """Waits until no other process is using the package manager."""
        deadline = time.monotonic() + self.lock_timeout
        while self.busy():
            self._installed = None
            if time.monotonic() > deadline:
                raise RolloutError(
                    f"Another process has kept {self.name} busy for {self.lock_timeout} s.",
                    "Wait for it to finish, or raise rollout_lock_timeout, then run again.",
                )
            time.sleep(0.5)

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
