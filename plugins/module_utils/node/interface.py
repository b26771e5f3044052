"""What a node component tells the code that is common to all of them. The list of components is in components.py.

A node compiles every file that a module imports, on every call. So that an audit stays quick, a component imports its
larger files for offers, rollbacks and checks inside the methods that use them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Callable, Generic, TypeVar

from .facts import NodeFacts, Offer
from .observe import Observer
from .packages import Index, PackageManager, Repository
from .verify.model import Check, Expected

Facts = TypeVar("Facts")


@dataclass(frozen=True)
class OfferRequest:
    """One call of package_info."""

    node: Observer
    packages: PackageManager
    params: Mapping[str, Any]  # the module's options
    mirrors: Mapping[str, Any]  # rollout_repositories
    # Opens the one index of the node's own sources and each asked component's `repository`.
    index: Callable[[], Index]

    def unless_failed(self, offer: Offer, repository: str, source: str) -> Offer:
        """The offer with an error in place of the source's versions, if the index could not read its repository."""
        if failure := self.index().failures.get(repository):
            offer["versions"].pop(source, None)
            offer["errors"][source] = str(failure)
        return offer


class NodeComponent(ABC, Generic[Facts]):
    """Software on a node that a rollout takes to a version, and can roll back.

    `Facts` is its section of the node's facts, which has the fields of `ComponentFacts`.
    """

    name: str  # its key in facts, journals, plans, reports and the matrix; its variable is rollout_NAME
    title: str  # heads its column in reports
    description: str  # names it within a sentence
    unread: Facts  # used as its facts where they cannot be read
    repositories: tuple[str, ...] = ()  # the package repositories that we may add, as keys of rollout_repositories
    downloads: tuple[str, ...] = ()  # the other keys of rollout_repositories that it reads
    changes_first: bool = False  # before the other components, which are changed in the list's order
    is_operand: bool = False  # the GPU Operator can provide it instead, under the same name in its values

    # These three are pure, and the controller calls them too.

    @abstractmethod
    def version(self, facts: Facts) -> str | None:
        """The version that the matrix evaluates, or None if the component is absent."""

    def version_to_restore(self, facts: Facts) -> str | None:
        """The version that the journal records for a rollback."""
        return self.version(facts)

    @abstractmethod
    def can_manage(self, facts: Facts, node: NodeFacts, is_named: bool) -> bool:
        """Whether we may install or change it. `is_named` says that the user has given a version."""

    # Observing

    @abstractmethod
    def read(self, node: Observer) -> Facts: ...

    def repository(self, node: Observer, mirrors: Mapping[str, Any]) -> Repository | None:
        """The vendor's repository or its mirror, if `OfferRequest.index` is to include one."""
        return None

    @abstractmethod
    def offer(self, request: OfferRequest) -> Offer:
        """The versions that the node could install."""

    # Saving and restoring. The journal itself does both for the packages and the files.

    @abstractmethod
    def packages(self, manager: PackageManager) -> Iterable[str]:
        """The installed packages that a change may replace or remove."""

    def origin(self, node: Observer, mirrors: Mapping[str, Any]) -> Repository | None:
        """The repository to fetch the installed packages from again, besides the node's own sources."""
        return self.repository(node, mirrors)

    def paths(self, node: Observer) -> Iterable[str]:
        """Every file that a change may write or remove, whether it exists or not, apart from sources and pins."""
        return ()

    def save(self, node: Observer, backup: str) -> None:
        """Copies whatever else a rollback needs into the backup directory."""
        return

    def is_restored(self, node: Observer, backup: str) -> bool:
        """False where `finish_restore` has work to do although the packages and the files are as recorded."""
        return True

    def finish_restore(
        self, node: Observer, manager: PackageManager, backup: str, version: str | None, reconfigured: Collection[str]
    ) -> None:
        """Runs once the packages and the files are back. `reconfigured` are services whose config was put back."""
        return

    # Verifying

    @abstractmethod
    def checks(self, node: Observer, expected: Expected) -> Iterable[Check]:
        """What has to pass before the node takes work again. Checks only read, and also run before the drain."""

    def is_fixed_by(self, changes: Collection[str], node: Observer, check: str) -> bool:
        """Whether the planned changes fix the cause of one of its checks that fails before the drain."""
        return False
