"""Keeps a credential current while a process outlives it."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, field
from typing import Callable

from ..errors import RolloutError

_RETRY_SECONDS = 10.0


@dataclass(frozen=True)
class Credential:
    """Two are equal if they show the server the same. Files count by their content."""

    authorization: str | None = field(repr=False)
    certificate: bytes | None = field(repr=False)
    cert_file: str | None = field(compare=False)
    key_file: str | None = field(compare=False)
    stale_at: float = field(compare=False)  # in seconds since the epoch


class Credentials:
    def __init__(self, first: Credential, load: Callable[[], Credential]) -> None:
        self._credential, self._load, self._stale_at = first, load, first.stale_at

    def current(self) -> Credential:
        """While its source fails, the last one is tried: the server may still take it."""
        if time.time() >= self._stale_at:
            self._stale_at = time.time() + _RETRY_SECONDS
            with contextlib.suppress(RolloutError):
                self.renew()
        return self._credential

    def renew(self) -> Credential:
        loaded = self._load()
        # A file is empty for a moment when it is rewritten in place.
        if loaded.authorization or loaded.certificate:
            self._credential, self._stale_at = loaded, loaded.stale_at
        return self._credential
