"""Renews cluster credentials that expire while a long task is running."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, field
from typing import Callable

from ..errors import RolloutError

_RETRY_SECONDS = 10.0


@dataclass(frozen=True)
class Credential:
    """A token or a client certificate. Certificate files are compared by content, not by path."""

    authorization: str | None = field(repr=False)
    certificate: bytes | None = field(repr=False)
    cert_file: str | None = field(compare=False)
    key_file: str | None = field(compare=False)
    stale_at: float = field(compare=False)  # in seconds since the epoch


class Credentials:
    def __init__(self, first: Credential, load: Callable[[], Credential]) -> None:
        self._credential, self._load, self._stale_at = first, load, first.stale_at

    def current(self) -> Credential:
        """The credential to use now. If renewal fails this is the last one, which the server may still accept."""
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
