"""Versions as vendors and package managers write them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache

from .errors import RolloutError

_VERSION = re.compile(r"(?:\d+:)?[vr]?(\d{1,6}(?:\.\d{1,6}){0,3})(?:[-+~_][\w.+~-]*)?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Version:
    """Compares by number. `text` keeps zero padding (535.104.05) and drops epoch, prefix and packaging suffix."""

    parts: tuple[int, ...]
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text

    def covers(self, other: Version) -> bool:
        """Whether `other` is this version or, where this is a branch or minor version, a version within it."""
        return other.parts[: len(self.parts)] == self.parts

    def head(self, fields: int) -> Version:
        """The branch (1) or minor version (2) that this version belongs to."""
        return Version(self.parts[:fields], ".".join(self.text.split(".")[:fields]))


@lru_cache(maxsize=4096)
def find_version(text: str) -> Version | None:
    """The version that a binary or package reports, or None where the text is not one."""
    match = _VERSION.fullmatch(text.strip())
    if not match:
        return None
    return Version(tuple(int(part) for part in match[1].split(".")), match[1])


def parse_version(value: object, key: str) -> Version:
    """The version that a user gave for `key`."""
    if isinstance(value, float):
        raise RolloutError(
            f"{key}: YAML read {value} as a number, which may have lost a trailing zero.", "Put the version in quotes."
        )
    version = find_version(str(value)) if isinstance(value, (str, int)) and not isinstance(value, bool) else None
    if version is None:
        raise RolloutError(f"{key}: {value!r} is not a version.", "Write it like 580, '1.36' or '580.178.04'.")
    return version
