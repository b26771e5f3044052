"""What is expected of a node, and the outcome of one check."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ...version import Version, find_version


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["passed", "failed", "skipped"]
    message: str
    fix: str = ""
    may_settle: bool = False  # a failure that waiting can fix
    hardware: bool = False  # a failure that no rollback can fix
    ends_at_reboot: bool = False


@dataclass(frozen=True)
class Expected:
    versions: Mapping[str, Version] = field(default_factory=dict)  # by component; any will do for one that is left out
    flavor: str | None = None
    gpus: Sequence[Mapping[str, Any]] = ()
    gpu_count: int = 0
    modules: Sequence[str] = ()
    kernel: str | None = None


def fits(wanted: Version | None, found: str | None) -> bool:
    version = find_version(found or "")
    return wanted is None or (version is not None and wanted.covers(version))
