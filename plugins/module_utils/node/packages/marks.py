"""Keeps track of which packages were installed manually and which automatically, as dependencies.

A package manager's autoremove takes the automatic packages that no manual one needs. Installing from files and removing
a metapackage both upset these marks, so they are noted before a transaction and set again after it.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass

from ...shape import build
from ..host import STATE_DIR
from . import cache
from .database import PackageDatabase
from .model import Staged

# The marks from before a transaction, until they have been carried over. A crash in between loses nothing.
_PENDING = f"{STATE_DIR}/pending-marks.json"
# The automatic packages that we marked manual to save them from autoremove. A rollback undoes that.
_PROTECTED = f"{STATE_DIR}/protected-packages"


@dataclass(frozen=True)
class Marks:
    installed: list[str]
    automatic: list[str]
    unneeded: list[str]  # what autoremove would take

    @classmethod
    def of(cls, packages: PackageDatabase) -> Marks:
        return cls(sorted(packages.installed()), sorted(packages.automatic()), sorted(packages.unneeded()))


def note(packages: PackageDatabase, staged: Staged) -> None:
    """Record the marks before a transaction. One that is being resumed keeps the record of its first attempt."""
    pending = _pending(packages)
    if pending is None or pending[0] != staged.directory:
        packages.host.write(_PENDING, json.dumps({"folder": staged.directory, "marks": asdict(Marks.of(packages))}))


def carry_over(packages: PackageDatabase) -> None:
    """Give each package of the noted transaction the mark of the one that it replaced."""
    pending = _pending(packages)
    staged = cache.load(packages.host, pending[0]) if pending else None
    if pending and staged:
        before, request = pending[1], staged.transaction.request
        origins = {name: {name} for name in (*staged.transaction.install, *request.install)}
        for old, successors in request.successors.items():
            for name in successors:
                origins.setdefault(name, {name}).add(old)
        origins = {name: found.intersection(before.installed) for name, found in origins.items()}
        automatic = [
            name
            for name, found in origins.items()
            if (found.issubset(before.automatic) if found else name not in request.install)
        ]
        _set(packages, origins, automatic)
        essential = request.install.keys() - set(request.extras)
        spare = {name for name, found in origins.items() if found and found.issubset(before.unneeded)}
        _protect(packages, spare.union(before.unneeded) - essential, essential)
    packages.host.remove(_PENDING)


def put_back(packages: PackageDatabase, saved: Marks, restored: Iterable[str]) -> None:
    """Give restored packages the marks that they had, and those that we protected since as well."""
    protected = (packages.host.read(_PROTECTED) or "").split()
    _set(packages, {*restored, *set(protected).intersection(saved.automatic)}, saved.automatic)
    packages.host.remove(_PENDING)


def left_over(packages: PackageDatabase, saved: Marks) -> list[str]:
    """The dependencies that we installed after the marks were saved, and that nothing needs any more."""
    ours = {name for staged in cache.load_all(packages.host) for name in staged.transaction.install}
    return sorted(packages.unneeded().intersection(ours).difference(saved.installed))


def _protect(packages: PackageDatabase, spare: Collection[str], essential: Collection[str]) -> None:
    """Save from autoremove all but the `spare` packages. The essential ones go first, as they may need the others."""
    while unneeded := packages.unneeded().difference(spare):
        names = sorted(unneeded.intersection(essential) or unneeded)
        protected = {*(packages.host.read(_PROTECTED) or "").split(), *names}
        packages.host.write(_PROTECTED, "".join(f"{name}\n" for name in sorted(protected)))
        packages.mark(names, automatic=False)
        spare = {*spare, *names}


def _set(packages: PackageDatabase, names: Iterable[str], automatic: Collection[str]) -> None:
    now = packages.automatic()
    wrong = [name for name in packages.versions(names) if (name in now) != (name in automatic)]
    for wanted in (False, True):
        group = [name for name in wrong if (name in automatic) == wanted]
        if group:
            packages.mark(group, automatic=wanted)


def _pending(packages: PackageDatabase) -> tuple[str, Marks] | None:
    text = packages.host.read(_PENDING)
    if text is None:
        return None
    document = json.loads(text)
    return document["folder"], build(Marks, document["marks"])
