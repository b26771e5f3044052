"""Copies of files, stored under their checksums, and putting them back."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping
from typing import TypedDict

from ...errors import RolloutError
from ...shape import build
from ..host import Host
from ..packages.cache import digest


class SavedFile(TypedDict):
    """With neither a checksum nor a link, the file did not exist."""

    sha256: str | None
    link: str | None
    mode: int
    uid: int
    gid: int


ABSENT = SavedFile(sha256=None, link=None, mode=0, uid=0, gid=0)


def describe(host: Host, path: str) -> SavedFile:
    """A file's present state. A symlink has both a link and a checksum, since we write through links."""
    file = host.path(path)
    # A link that enables a unit stands for itself: the unit is its package's.
    if not file.is_file() or file.parent.suffix == ".wants":
        return {**ABSENT, "link": host.link(path)}
    status = file.stat()
    mode = stat.S_IMODE(status.st_mode)
    return SavedFile(sha256=digest(file), link=host.link(path), mode=mode, uid=status.st_uid, gid=status.st_gid)


def describe_all(host: Host, paths: Iterable[str]) -> dict[str, SavedFile]:
    return {path: describe(host, path) for path in sorted(paths)}


def comparable(saved: SavedFile) -> SavedFile:
    """The entry without a later release's fields, so that it can equal what `describe` returns."""
    return build(SavedFile, saved)


def save(host: Host, files: Mapping[str, SavedFile], directory: str) -> None:
    for path, saved in files.items():
        copy = f"{directory}/{saved['sha256']}"
        if saved["sha256"] and not _is_intact(host, copy, saved["sha256"]):
            content = host.path(path).read_bytes()
            if hashlib.sha256(content).hexdigest() != saved["sha256"]:
                raise RolloutError(f"{path} changed while it was being backed up.", "Run again.")
            host.write(copy, content, mode=0o600)


def drop_unused(host: Host, files: Mapping[str, SavedFile], directory: str) -> None:
    used = {f"{directory}/{saved['sha256']}" for saved in files.values()}
    for path in set(host.glob(f"{directory}/*") + host.glob(f"{directory}/.*")) - used:
        host.remove(path)


def differing(host: Host, files: Mapping[str, SavedFile]) -> dict[str, SavedFile]:
    return {path: saved for path, saved in files.items() if describe(host, path) != comparable(saved)}


def require_copies(host: Host, files: Mapping[str, SavedFile], directory: str) -> None:
    for path, saved in files.items():
        if saved["sha256"] and not _is_intact(host, f"{directory}/{saved['sha256']}", saved["sha256"]):
            raise RolloutError(
                f"Cannot roll back: the copy of {path} in {directory} is missing or damaged.",
                "Restore the file by hand and run the rollback again, or run the upgrade again to finish it.",
            )


def keep_replaced(host: Host, paths: Iterable[str], directory: str) -> None:
    """Copies the files that a rollback is about to replace, so that no edit made since the upgrade is lost."""
    for path in paths:
        if host.path(path).is_file() and not host.exists(directory + path):
            host.write(directory + path, host.path(path).read_bytes(), mode=0o600)


def put_back(host: Host, files: Mapping[str, SavedFile], directory: str) -> None:
    due = differing(host, files)
    for path, saved in due.items():
        if host.link(path) != saved["link"] or not (saved["sha256"] or saved["link"]):
            host.remove(path)
        if saved["link"] and not host.link(path):
            host.path(path).parent.mkdir(parents=True, exist_ok=True)
            host.path(path).symlink_to(saved["link"])
        if saved["sha256"]:
            host.write(path, host.path(f"{directory}/{saved['sha256']}").read_bytes(), mode=saved["mode"])
            os.chown(host.path(path), saved["uid"], saved["gid"])
            os.chmod(host.path(path), saved["mode"])
    written = [path for path in due if host.exists(path)]
    if written and host.exists("/sys/fs/selinux/enforce"):
        # A new file takes its directory's label, with which containerd would run in the wrong domain.
        host.run("restorecon", *written)


def _is_intact(host: Host, path: str, sha256: str) -> bool:
    return host.path(path).is_file() and digest(host.path(path)) == sha256
