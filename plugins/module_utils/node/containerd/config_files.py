"""A main config and its imports, read in containerd's order."""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Mapping, Sequence

from ...errors import RolloutError
from ...version import Version
from ..facts import ConfigFile
from ..host import Host
from .redaction import Secrets

MAX_BYTES = 256 << 10
MAX_FILES = 100

_ITEM = r"""#[^\n]*\n|"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'"""
_IMPORTS = re.compile(rf"""(?m)^(\ufeff?[ \t]*["']?imports["']?[ \t]*=[ \t]*)\[((?:{_ITEM}|[\s,])*)\]""")
_FIRST_TABLE = re.compile(r"(?m)^\ufeff?[ \t]*\[")
_VERSION = re.compile(r"""(?m)^\ufeff?[ \t]*["']?version["']?[ \t]*=[ \t]*(\d{1,9})""")


class Config:
    """`files` has the real text, which never leaves the node. `main_text` replaces the main file's text."""

    def __init__(self, host: Host, main: str, main_text: str | None = None) -> None:
        self._host = host
        self.files: dict[str, str] = {}
        pending = [main]
        while pending:
            path = pending.pop(0)
            if path in self.files:
                continue
            text = main_text if path == main and main_text is not None else _read(host, path)
            if text is not None:
                self.files[path] = text
                pending += _imports(host, path, text)
            if len(self.files) > MAX_FILES:
                raise RolloutError(
                    f"{main} imports more than {MAX_FILES} files.",
                    "Make the patterns in its `imports` match fewer files.",
                )
        self.secrets = Secrets()
        self._redacted = {path: self.secrets.redact(text) for path, text in self.files.items()}

    def facts(self) -> list[ConfigFile]:
        return [
            ConfigFile(path=path, text=_bytes(text).decode("utf-8", "replace"), sha256=self._digest(path))
            for path, text in self._redacted.items()
        ]

    def _digest(self, path: str) -> str:
        """The file's SHA-256, salted if it has secrets: with the redacted text, a plain hash would reveal them."""
        salt = self._host.read("/etc/machine-id") if self._redacted[path] != self.files[path] else None
        return hashlib.sha256(_bytes((salt or "") + self.files[path])).hexdigest()


def declared_version(text: str) -> int:
    match = _find_at_top(_VERSION, text)
    return int(match[1]) if match else 1


def highest_config(containerd: Version) -> int:
    return 4 if containerd.parts >= (2, 3) else 3 if containerd.parts >= (2,) else 2


def write_copy(host: Host, files: Mapping[str, str], directory: str) -> str:
    """Writes these files to `directory`, the first importing the others. Returns the main file."""
    names = [f"{index}-{posixpath.basename(path)}" for index, path in enumerate(files)]
    for index, text in enumerate(files.values()):
        host.write(f"{directory}/{names[index]}", _importing(text, [] if index else names[1:]), mode=0o600)
    return f"{directory}/{names[0]}"


def _importing(text: str, names: Sequence[str]) -> str:
    match = _find_at_top(_IMPORTS, text)
    listing = ", ".join(f"'{name}'" for name in names)
    return f"{text[: match.end(1)]}[{listing}]{text[match.end() :]}" if match else text


def _find_at_top(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    table = _FIRST_TABLE.search(text)
    return pattern.search(text, 0, table.start() if table else len(text))


def _imports(host: Host, parent: str, text: str) -> list[str]:
    match = _find_at_top(_IMPORTS, text)
    paths = []
    for basic, literal in re.findall(_ITEM, match[2]) if match else []:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(parent), basic or literal))
        directory, name = posixpath.split(path)
        if "*" in path:
            # Go's glob matches hidden files too.
            hidden = host.glob(f"{directory}/.{name}") if name.startswith("*") else []
            paths += sorted({*host.glob(path), *hidden})
        elif basic or literal:
            paths.append(path)
    return paths


def _read(host: Host, path: str) -> str | None:
    if not host.path(path).is_file():
        return None
    if host.path(path).stat().st_size > MAX_BYTES:
        raise RolloutError(f"{path} is larger than {MAX_BYTES >> 10} KiB.", "Check that it is containerd's config.")
    text = host.read(path)
    # UTF-16 would hide its secrets from redaction, and no containerd reads it.
    return "\0" if text and "\0" in text else text


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
