"""Staged transactions on disk: one directory for each component and version."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from ...errors import RolloutError
from ...version import Version, find_version
from ..host import CACHE_DIR, Host
from .model import Request, Staged, Transaction

_ROOT = f"{CACHE_DIR}/packages"
_MANIFEST = "staged.json"
# Enough for the installed version and the longest chain of containerd upgrade steps.
_KEPT = 6


def directory_for(component: str, version: Version) -> str:
    return f"{_ROOT}/{component}/{version}"


def save(host: Host, staged: Staged) -> bool:
    """Record a staged transaction, and drop the files and old directories that it does not need. True if it is new."""
    manifest = f"{staged.directory}/{_MANIFEST}"
    for path in host.glob(f"{staged.directory}/*"):
        if path != manifest and path not in staged.files.values() and host.path(path).is_file():
            host.remove(path)
    document = {
        "schema": 1,
        "request": asdict(staged.transaction.request),
        "install": staged.transaction.install,
        "remove": staged.transaction.remove,
        "files": staged.files,
        "sha256": {path: digest(host.path(path)) for path in staged.files.values()},
        "settings": staged.settings,
        "notes": staged.notes,
    }
    flush(host, staged.files.values())
    # A mirror's URL may hold a password.
    changed = host.write(manifest, json.dumps(document, indent=1, sort_keys=True), mode=0o600)
    os.utime(host.path(staged.directory))
    directories = sorted(host.path(staged.directory).parent.iterdir(), key=lambda directory: directory.stat().st_mtime)
    for directory in directories[:-_KEPT]:
        shutil.rmtree(directory)
    return changed


def load(host: Host, directory: str) -> Staged | None:
    version = find_version(os.path.basename(directory))
    try:
        document = json.loads(host.read(f"{directory}/{_MANIFEST}") or "")
        transaction = Transaction(Request(**document["request"]), document["install"], document["remove"])
        files, settings, notes = document["files"], document["settings"], document["notes"]
    except (ValueError, KeyError, TypeError):
        return None
    return Staged(transaction, version, directory, files, settings, notes) if version else None


def load_all(host: Host, component: str = "*") -> list[Staged]:
    """The staged transactions, oldest version first."""
    found = (load(host, directory) for directory in host.glob(f"{_ROOT}/{component}/*"))
    return sorted((staged for staged in found if staged), key=lambda staged: staged.version)


def verify(host: Host, staged: Staged) -> None:
    """Checks that the staged files are unchanged since their signatures were verified at download."""
    for path in staged.files.values():
        if not _is_intact(host, path):
            raise RolloutError(f"The staged package {path} is missing or damaged.", "Run again to download it.")


def drop_damaged(host: Host, directory: str) -> None:
    for path in host.glob(f"{directory}/*"):
        if os.path.basename(path) != _MANIFEST and not _is_intact(host, path):
            host.remove(path)


def drop_older(host: Host, staged: Staged) -> None:
    """Removes older staged versions. The installed one stays for a later rollback, as do later upgrade steps."""
    for other in load_all(host, staged.transaction.request.component):
        if other.version < staged.version:
            shutil.rmtree(host.path(other.directory))


def find(host: Host, name: str, version: str) -> str | None:
    """The file of a package that was staged earlier."""
    for staged in load_all(host):
        if staged.transaction.install.get(name) == version and _is_intact(host, staged.files[name]):
            return staged.files[name]
    return None


def flush(host: Host, paths: Iterable[str]) -> None:
    """Syncs these files to disk. A node recovers from them after a power cut."""
    for path in paths:
        with host.path(path).open("rb") as file:
            os.fsync(file.fileno())


def _is_intact(host: Host, path: str) -> bool:
    try:
        recorded = json.loads(host.read(f"{os.path.dirname(path)}/{_MANIFEST}") or "")["sha256"][path]
        return bool(digest(host.path(path)) == recorded)
    except (ValueError, KeyError, TypeError, FileNotFoundError):
        return False


def digest(path: Path, algorithm: str = "sha256") -> str:
    checksum = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest()
