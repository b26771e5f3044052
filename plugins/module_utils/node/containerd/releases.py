"""Upstream's release files for containerd and runc, and their checksums."""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import RolloutError
from ...url_credentials import redact
from ...version import Version, find_version, parse_version
from ..facts import OsFacts
from ..packages import fetch

_CONTAINERD = "https://github.com/containerd/containerd/releases/download"
_RUNC = "https://github.com/opencontainers/runc/releases/download"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_CHECKSUM = "rollout_containerd_checksum"
_RUNC_CHECKSUM = "rollout_repositories.runc.checksum"
_MAX_BYTES = 256 << 20
# Releases have no index, so a minor version resolves to this release. Beside it, the runc that upstream tests it with.
KNOWN = {
    "1.7": ("1.7.36", "1.3.6"),
    "2.0": ("2.0.14", "1.3.6"),
    "2.1": ("2.1.9", "1.3.6"),
    "2.2": ("2.2.10", "1.3.6"),
    "2.3": ("2.3.7", "1.5.2"),
    "2.4": ("2.4.2", "1.5.2"),
}
RELEASE_OPTIONS: dict[str, Any] = {
    "containerd_tarball": {"type": "dict", "options": {"url": {"type": "str"}}},
    "runc": {
        "type": "dict",
        "options": {
            "url": {"type": "str"},
            "version": {"type": "raw"},
            "checksum": {"type": "str"},
            "manage": {"type": "bool", "default": True},
        },
    },
}


@dataclass(frozen=True)
class Release:
    url: str
    checksum_url: str
    checksum: str | None  # the user's; if given, the mirror's is not read
    variable: str  # where the user gives it

    def expected(self) -> str:
        if self.checksum:
            return self.checksum
        name = posixpath.basename(self.url)
        lines = [line.split() for line in fetch(self.checksum_url).decode("utf-8-sig", "replace").splitlines()]
        for fields in lines:
            names_it = len(fields) == 1 or (len(fields) == 2 and posixpath.basename(fields[1].lstrip("*")) == name)
            if names_it and re.fullmatch(r"[0-9a-fA-F]{64}", fields[0]):
                return fields[0].lower()
        raise RolloutError(
            f"{redact(self.checksum_url)} has no SHA-256 for {name}.", f"Correct the mirror, or set {self.variable}."
        )

    def download(self) -> bytes:
        expected = self.expected()
        data = fetch(self.url, _MAX_BYTES)
        actual = hashlib.sha256(data).hexdigest()
        if actual != expected:
            raise RolloutError(
                f"{redact(self.url)} has SHA-256 {actual}, not {expected}. Nothing was installed.",
                f"Check the mirror and {self.variable}.",
            )
        return data


def exact_release(wanted: Version) -> Version:
    if len(wanted.parts) > 2:
        return wanted
    known = [parse_version(release, "containerd") for release, _runc in KNOWN.values()]
    fitting = [release for release in known if wanted.covers(release)]
    if not fitting:
        raise RolloutError(
            f"No release tarball of containerd {wanted} is known.", "Give an exact version, with all three numbers."
        )
    return fitting[-1]


def containerd_release(os: OsFacts, version: Version, options: Mapping[str, Any], checksum: str | None) -> Release:
    glibc = find_version(os["glibc"] or "")
    needs = (2, 35) if version.parts >= (2, 1) else (2, 31)
    kind = "containerd" if glibc and glibc.parts >= needs else "containerd-static"
    url = _url(options.get("url") or _CONTAINERD, version, os, f"{kind}-{version}-linux-{_architecture(os)}.tar.gz")
    return Release(url, f"{url}.sha256sum", read_checksum(checksum, _CHECKSUM), _CHECKSUM)


def runc_version(containerd: Version, options: Mapping[str, Any]) -> Version:
    tested = KNOWN.get(containerd.head(2).text, list(KNOWN.values())[-1])[1]
    return parse_version(options.get("version") or tested, "rollout_repositories.runc.version")


def runc_release(os: OsFacts, version: Version, options: Mapping[str, Any]) -> Release:
    url = _url(options.get("url") or _RUNC, version, os, f"runc.{_architecture(os)}")
    checksum = read_checksum(options.get("checksum"), _RUNC_CHECKSUM)
    return Release(url, f"{posixpath.dirname(url)}/runc.sha256sum", checksum, _RUNC_CHECKSUM)


def read_checksum(text: str | None, option: str) -> str | None:
    """A SHA-256, bare, as sha256:HEX, or as a line of sha256sum's."""
    if not text:
        return None
    match = re.fullmatch(r"(?:sha256:\s*)?([0-9a-f]{64})(?:\s+\S+)?", text.strip().lower())
    if not match:
        raise RolloutError(f"{option}: {text!r} is not a SHA-256.", "Give the 64 hex digits that sha256sum prints.")
    return match[1]


def is_absent(error: RolloutError) -> bool:
    """Whether a fetch failed because the server, or directory, has no such file."""
    cause = error.__cause__
    return getattr(cause, "code", None) == 404 or isinstance(getattr(cause, "reason", None), FileNotFoundError)


def _architecture(os: OsFacts) -> str:
    return _ARCHITECTURES.get(os["arch"], os["arch"])


def _url(base: str, version: Version, os: OsFacts, file: str) -> str:
    """`base` is a mirror with upstream's layout, or the file's whole address with placeholders."""
    base = base.strip()
    template = base if "{" in base else base.rstrip("/") + "/v{version}/{file}"
    values = {"version": version.text, "arch": _architecture(os), "file": file}
    url = re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)
    url = f"file://{url}" if url.startswith("/") else url
    if not re.fullmatch(r"(https?://|file:/)[^\s{}]+", url):
        raise RolloutError(
            f"{redact(base)!r} is not a valid URL for release files.",
            "Give an http, https or file URL without spaces. Placeholders: {version}, {arch}, {file}.",
        )
    return url
