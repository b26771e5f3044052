"""The node's files and commands. All node logic goes through a Host, so tests can run it over a directory."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

from ..errors import RolloutError

STATE_DIR = "/var/lib/gpufleet-rollout"
CACHE_DIR = "/var/cache/gpufleet-rollout"
NOT_FOUND = 127
TIMED_OUT = 124

_LOCK = "/run/gpufleet-rollout.lock"
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Python's gettext, and so dnf, obeys LANGUAGE whatever LC_ALL says.
_ENGLISH = {"LC_ALL": "C", "LANGUAGE": "C"}

Runner = Callable[[Sequence[str], Mapping[str, str]], tuple[int, str, str]]


@dataclass(frozen=True)
class Output:
    rc: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.rc == 0

    @property
    def tail(self) -> str:
        """The last lines, for an error message."""
        return " ".join((self.stderr.strip() or self.stdout.strip()).splitlines()[-6:])


class Host:
    def __init__(self, runner: Runner, root: str = "/") -> None:
        self._runner = runner
        self._root = Path(root)

    @classmethod
    def of(cls, module: Any) -> Host:
        # Without pipelining the module runs on ssh's terminal. A command under `timeout` that touched it would stop.
        if os.isatty(0):
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), 0)

        def run(argv: Sequence[str], env: Mapping[str, str]) -> tuple[int, str, str]:
            rc, out, err = module.run_command(
                list(argv), environ_update=dict(env), expand_user_and_vars=False, errors="replace"
            )
            return rc, out, err

        return cls(run)

    def path(self, path: str) -> Path:
        return self._root / path.lstrip("/")

    def which(self, binary: str) -> str | None:
        directories = f"{os.environ.get('PATH', '')}:{_SYSTEM_PATH}".split(":")
        candidates = [binary] if "/" in binary else [f"{directory}/{binary}" for directory in directories if directory]
        return next((p for p in candidates if self.path(p).is_file() and os.access(self.path(p), os.X_OK)), None)

    def run(self, *argv: str, env: Mapping[str, str] | None = None, timeout: int | None = None) -> Output:
        """Runs a command in the C locale. A missing one gives NOT_FOUND, one that overruns TIMED_OUT."""
        binary = self.which(argv[0])
        if binary is None:
            return Output(NOT_FOUND, "", f"{argv[0]} is not installed")
        limit = ["timeout", "--kill-after=5", str(timeout)] if timeout else []
        return Output(*self._runner([*limit, binary, *argv[1:]], {**_ENGLISH, **(env or {})}))

    def must(self, *argv: str, fix: str, env: Mapping[str, str] | None = None, timeout: int | None = None) -> str:
        """The output of a command that has to succeed."""
        output = self.run(*argv, env=env, timeout=timeout)
        if not output.ok:
            raise RolloutError(f"`{' '.join(argv[:3])}` failed with exit code {output.rc}: {output.tail}", fix)
        return output.stdout

    def exists(self, path: str) -> bool:
        return self.path(path).exists()

    def read(self, path: str) -> str | None:
        """A file's text with its line ends as they are, or None where there is no such file."""
        try:
            return self.path(path).read_bytes().decode("utf-8", "surrogateescape")
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ProcessLookupError):
            return None

    def link(self, path: str) -> str | None:
        try:
            return os.readlink(self.path(path))
        except OSError:
            return None

    def glob(self, pattern: str) -> list[str]:
        matches = glob.glob(os.path.join(glob.escape(str(self._root)), pattern.lstrip("/")))
        return sorted("/" + os.path.relpath(match, self._root) for match in matches)

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> bool:
        """Replace a file atomically and durably, keeping its mode, owner and any link to it. True if it changed."""
        data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
        target = self.path(path).resolve()
        if target.is_file() and target.read_bytes() == data:
            return False
        target.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.", suffix=".tmp~")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fchmod(descriptor, mode)
                if target.exists():
                    shutil.copymode(target, draft)
                    os.fchown(descriptor, target.stat().st_uid, target.stat().st_gid)
                os.fsync(descriptor)
            os.replace(draft, target)
        finally:
            Path(draft).unlink(missing_ok=True)
        _sync_directory(target.parent)
        return True

    def remove(self, path: str) -> bool:
        try:
            self.path(path).unlink()
        except FileNotFoundError:
            return False
        return True

    @contextlib.contextmanager
    def exclusive(self, timeout: float = 1800) -> Iterator[None]:
        """Locks the node while it is changed, since a step whose controller died may still be running."""
        lock = self.path(_LOCK)
        lock.parent.mkdir(parents=True, exist_ok=True)
        deadline = time.monotonic() + timeout
        with lock.open("w") as file:
            while not _try_lock(file.fileno()):
                if time.monotonic() > deadline:
                    raise RolloutError(
                        f"Another rollout step has held {_LOCK} for {timeout:.0f} s.",
                        "Wait for that step to finish, then run again.",
                    )
                time.sleep(0.5)
            yield


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
