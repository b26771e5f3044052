"""The one way to branch on the OS family, so that a new family cannot fall into another's branch."""

from __future__ import annotations

from typing import TypeVar

from ..errors import RolloutError
from .facts import OsFacts

T = TypeVar("T")


def unsupported(os: OsFacts, reason: str = "") -> RolloutError:
    return RolloutError(
        f"{os['name']} is not supported{': ' if reason else ''}{reason}.",
        "Use Debian, Ubuntu, RHEL, Rocky or Alma, or take the host out of the group.",
    )


def by_family(os: OsFacts, *, debian: T, rhel: T) -> T:
    """Returns the value for this OS's family.

    A new family is a new argument here. mypy then lists every call that has to say what it means for that family.
    """
    values = {"debian": debian, "rhel": rhel}
    if os["family"] not in values:
        raise unsupported(os)
    return values[os["family"]]
