"""The node's package manager, behind one interface.

A change has two halves. The first alters nothing live, and is safe on a node that still serves:

    with packages.index(repository) as index:
        offered = index.offered("containerd")["containerd"]
        transaction = index.simulate(Request("containerd", {"containerd": offered[-1].version}))
        staged = index.stage(transaction, offered[-1].upstream)

The second needs no network: `packages.install(packages.staged("containerd", version))`.
"""

from __future__ import annotations

from ..facts import OsFacts
from ..host import Host
from ..os_family import by_family, unsupported
from .database import PackageDatabase
from .index import Index
from .manager import PackageManager
from .model import Package, Request, Staged, Transaction, package_diff
from .repository import COMMON_ARGUMENTS, LOCK_TIMEOUT, REPOSITORY_OPTIONS, Repository, fetch

__all__ = [
    "COMMON_ARGUMENTS",
    "REPOSITORY_OPTIONS",
    "Index",
    "Package",
    "PackageDatabase",
    "PackageManager",
    "Repository",
    "Request",
    "Staged",
    "Transaction",
    "fetch",
    "package_diff",
    "package_manager",
    "require_package_manager",
]


def package_manager(host: Host, os_facts: OsFacts, lock_timeout: int = LOCK_TIMEOUT) -> PackageManager | None:
    if os_facts["family"] == "other":
        return None
    manager = by_family(os_facts, debian=_apt, rhel=_dnf)(host, lock_timeout)
    return manager if host.which(manager.binary) else None


def require_package_manager(host: Host, os_facts: OsFacts, lock_timeout: int = LOCK_TIMEOUT) -> PackageManager:
    packages = package_manager(host, os_facts, lock_timeout)
    if packages is None:
        raise unsupported(os_facts, "it has neither apt nor dnf")
    return packages


# A node compiles what it imports on every call, so it imports only its own package manager.
def _apt(host: Host, lock_timeout: int) -> PackageManager:
    from .apt import Apt

    return Apt(host, lock_timeout)


def _dnf(host: Host, lock_timeout: int) -> PackageManager:
    from .dnf import Dnf

    return Dnf(host, lock_timeout)
