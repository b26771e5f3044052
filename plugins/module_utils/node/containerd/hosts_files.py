"""The hosts.toml files that inline registry settings are converted to."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from ...errors import RolloutError
from ..host import CACHE_DIR, Host

_STAGED = f"{CACHE_DIR}/containerd-hosts-files"


def refuse_unused_files(host: Host, files: Mapping[str, str]) -> None:
    """Refuses unused files in the hosts directory, which would take effect once containerd is pointed at it."""
    for directory in {posixpath.dirname(posixpath.dirname(path)) for path in _among(files)}:
        for path in host.glob(f"{directory}/*/*"):
            if path not in files or host.read(path) != files[path]:
                raise RolloutError(
                    f"containerd's inline registry settings have to move to {directory}, "
                    f"which already holds the unused file {path}.",
                    "Move that file away: it would be overwritten, or take effect.",
                )


def note_staged(host: Host, files: Mapping[str, str]) -> None:
    """Lists the new hosts.toml files for the journal, so that a rollback removes them and notices later edits."""
    if paths := _among(files):
        host.write(_STAGED, "\n".join(paths))


def staged(host: Host) -> list[str]:
    return (host.read(_STAGED) or "").splitlines()


def _among(files: Mapping[str, str]) -> list[str]:
    return [path for path in files if posixpath.basename(path) == "hosts.toml"]
