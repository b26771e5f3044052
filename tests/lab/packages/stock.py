"""The versions that a lab's repositories offer."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

# R580 has a version below its security floor, the floor, and one above.
DRIVERS = (
    "535.261.03",
    "570.211.01",
    "580.173.02",
    "580.178.04",
    "580.196.07",
    "595.91.07",
    "595.104.02",
    "620.70.06",
)
TOOLKITS = ("1.17.4", "1.17.8", "1.19.1", "1.20.0", "1.20.1")
DEBIAN_BUILDS = ("old", "new")


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


@dataclass(frozen=True)
class Stock:
    """Versions are listed oldest first. The defaults are what the named kinds of node are tested with."""

    drivers: tuple[str, ...] = DRIVERS
    # Canonical's two families of packages are published side by side, and conflict with each other.
    canonical_server: tuple[str, ...] = ("535.261.03", "580.173.02", "580.178.04", "595.91.07")
    canonical_plain: tuple[str, ...] = ("535.261.03", "580.173.02", "580.178.04")
    # For Enterprise Linux, NVIDIA compiles only some versions for any one kernel.
    precompiled: tuple[str, ...] = ("535.261.03", "580.178.04")
    toolkits: tuple[str, ...] = TOOLKITS
    # Each is one of DEBIAN_BUILDS, or a release tarball of the user's.
    containerd: tuple[str | Path, ...] = DEBIAN_BUILDS


STANDARD = Stock()
