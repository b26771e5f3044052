"""The repositories' signing keys, made on this machine."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import cache
from ..errors import call

NAMES = ("distribution", "docker", "driver", "toolkit")


@contextmanager
def _home() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as home:
        try:
            yield home
        finally:
            call("gpgconf", "--homedir", home, "--kill", "all", check=False)


def _generate(directory: Path) -> None:
    directory.chmod(0o700)
    with _home() as home:
        gpg = ("gpg", "--homedir", home, "--batch", "--pinentry-mode=loopback", "--passphrase=")
        for name in NAMES:
            call(*gpg, "--quick-generate-key", f"lab {name}", "rsa2048", "sign", "never")
            for suffix, action in {
                "gpg": "--export",
                "asc": "--armor --export",
                "secret": "--export-secret-keys",
            }.items():
                call(*gpg, "--output", directory / f"{name}.{suffix}", *action.split(), f"=lab {name}")
            listing = call(*gpg, "--with-colons", "--list-keys", f"=lab {name}").stdout
            (directory / f"{name}.fingerprint").write_text(listing.partition("\nfpr")[2].split(":")[9])


def file(name: str, suffix: str) -> Path:
    """The public key as `gpg` (binary) or `asc`, or its `fingerprint`."""
    return cache.entry("keys", _generate, NAMES) / f"{name}.{suffix}"


@contextmanager
def signer(name: str) -> Iterator[str]:
    """A GnuPG home that holds only this key."""
    with _home() as home:
        call("gpg", "--homedir", home, "--batch", "--import", file(name, "secret"))
        yield home
