"""How the modules' common options lead to a staged transaction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Callable

from ...errors import RolloutError
from ...version import Version
from .index import Index
from .manager import PackageManager
from .model import Staged, Transaction
from .repository import Repository

Resolver = Callable[[Index], tuple[Transaction, Version, Mapping[str, Any]]]


@dataclass(frozen=True)
class Mode:
    check: bool = False
    download_only: bool = False
    offline: bool = False

    @classmethod
    def of(cls, params: Mapping[str, Any], check: bool) -> Mode:
        return cls(check, params["download_only"], params["offline"])

    @property
    def live(self) -> bool:
        return not self.check and not self.download_only


def obtain(
    packages: PackageManager,
    component: str,
    wanted: Version,
    mode: Mode,
    repository: Repository | None,
    resolve: Resolver,
) -> Staged:
    """The transaction that reaches `wanted`. In check mode it is only simulated, and has no files."""
    if mode.offline:
        return packages.require_staged(component, wanted)
    if not mode.check:
        packages.wait()
    earlier = packages.staged(component, wanted)
    if packages.interrupted():
        # A half-changed node is a poor base for a new plan, and the old one is still good.
        if earlier:
            return earlier
        if mode.live:
            packages.recover()
    with packages.index(repository) as index:
        transaction, version, notes = resolve(index)
        if mode.check:
            return Staged(transaction, version, "", {}, {}, notes, changed=not earlier or earlier.version != version)
        return index.stage(transaction, version, notes)


def not_offered(title: str, variable: str, wanted: Version, offered: Iterable[Version], index: Index) -> RolloutError:
    newest = ", ".join(map(str, sorted(offered)[-8:])) or "none"
    return RolloutError(
        f"No repository has {title} {wanted}. Available: {newest}.{index.caveat}",
        f"Set {variable} to one of those, or name a mirror that has it in rollout_repositories.",
    )
