"""What one run knows, in private files on the controller.

Ansible runs each task in a process of its own, and anything kept in host variables is copied into every task.
"""

from __future__ import annotations

import contextlib
import json
import marshal
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from ansible import constants

from ..documents import write_bytes

# Tens of megabytes for a large fleet, which marshal reads and writes several times faster than JSON.
_BULKY = ("snapshot", "report")


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        # Ansible makes this folder for its owner alone, one per process, and removes it on exit.
        self._folder = folder or Path(constants.DEFAULT_LOCAL_TMP) / "gpufleet-rollout"

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def get(self, *key: str) -> Any:
        try:
            return marshal.loads(self._path(key).read_bytes())
        except FileNotFoundError:
            return None

    def put(self, *key: str, value: Any) -> None:
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, _packed(value, is_bulky=key[0] in _BULKY))

    def each(self, section: str) -> dict[str, Any]:
        files = (self._folder / section).glob("*.bin")
        return {unquote(file.stem): marshal.loads(file.read_bytes()) for file in files}

    def _path(self, key: tuple[str, ...]) -> Path:
        return self._folder.joinpath(*key[:-1], f"{quote(key[-1], safe='')}.bin")


def _packed(value: Any, is_bulky: bool) -> bytes:
    """A pass through JSON strips Ansible's own types and dates. The bulky values seldom have any."""
    if is_bulky:
        with contextlib.suppress(ValueError):
            return marshal.dumps(value)
    return marshal.dumps(json.loads(json.dumps(value, default=str)))
