"""The one way to branch on the OS family, so that a new family cannot fall into another's branch."""

from __future__ import annotations

from typing import TypeVar

from ..errors import RolloutError
from .facts import OsFacts

T = TypeVar("T")


def by_family(os: OsFacts, *, debian: T, rhel: T) -> T:
    """Returns the value for this OS's family.

    A new family is a new argument here. mypy then lists every call that has to say what it means for that family.
    """
    values = {"debian": debian, "rhel": rhel}
    if os["family"] not in values:
        raise RolloutError(f"{os['name']} is not supported.", "Use Debian, Ubuntu, or RHEL or a rebuild of it.")
    return values[os["family"]]
