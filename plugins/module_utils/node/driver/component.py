"""The driver as a node component."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ...errors import RolloutError
from ..facts import DriverFacts, NodeFacts, Offer
from ..interface import NodeComponent, OfferRequest
from ..observe import Observer
from ..packages import PackageManager, Repository
from ..verify.model import Check, Expected
from .names import driver_repository
from .package_set import COMPONENT, driver_packages
from .settings import MANAGED_PATHS, resume_services
from .state import stored_facts


class Driver(NodeComponent[DriverFacts]):
    name = COMPONENT
    title = "Driver"
    description = "the driver"
    unread = DriverFacts(
        owner="none",
        source=None,
        loaded=None,
        loaded_flavor=None,
        on_disk=None,
        on_disk_flavor=None,
        libraries=None,
        installed=None,
        packages={},
        in_lockstep=False,
        pinned=False,
        foreign_holds=[],
        missing_packages=[],
        extra_modules=[],
        cdmm=None,
        smi_error=None,
    )
    repositories = (COMPONENT,)
    is_operand = True

    def version(self, facts: DriverFacts) -> str | None:
        return facts["installed"] or facts["loaded"] or facts["on_disk"]

    def version_to_restore(self, facts: DriverFacts) -> str | None:
        # A rollback restores packages, so where an update awaits its reboot it is the packages that count.
        return facts["installed"] or facts["loaded"]

    def can_manage(self, facts: DriverFacts, node: NodeFacts, is_named: bool) -> bool:
        return facts["owner"] in ("packages", "none")

    def read(self, node: Observer) -> DriverFacts:
        return node.driver

    def repository(self, node: Observer, mirrors: Mapping[str, Any]) -> Repository | None:
        return driver_repository(node.system.os, mirrors.get(self.name))

    def offer(self, request: OfferRequest) -> Offer:
        from .offer import driver_offer

        system = request.node.system
        facts = stored_facts(system.host, request.packages, system)
        return request.unless_failed(driver_offer(request.index(), system, facts, request.params), self.name, "nvidia")

    def packages(self, manager: PackageManager) -> Iterable[str]:
        return driver_packages(manager)

    def origin(self, node: Observer, mirrors: Mapping[str, Any]) -> Repository | None:
        try:
            return self.repository(node, mirrors) if node.driver["source"] == "nvidia" else None
        except RolloutError:
            # NVIDIA has none for this system, and the node's own sources may still do.
            if mirrors.get(self.name):
                raise
            return None

    def paths(self, node: Observer) -> Iterable[str]:
        return MANAGED_PATHS

    def save(self, node: Observer, backup: str) -> None:
        from .saved_modules import modules_dir, save_installed_modules

        if installed := node.driver["installed"]:
            save_installed_modules(node.system, installed, modules_dir(backup))

    def is_restored(self, node: Observer, backup: str) -> bool:
        from .companions import stale_companions
        from .reuse import missing_installs
        from .saved_modules import modules_dir

        return not (stale_companions(node.system) or missing_installs(node.system, modules_dir(backup)))

    def finish_restore(
        self, node: Observer, manager: PackageManager, backup: str, version: str | None, reconfigured: Collection[str]
    ) -> None:
        from .companions import rebuild_companions
        from .reuse import install_missing
        from .saved_modules import modules_dir

        install_missing(node.system, modules_dir(backup))
        resume_services(node.host, version, reconfigured)
        # A failure must not stop the rollback. node_verify fails the node if a module that it had does not load.
        rebuild_companions(node.system, manager)

    def checks(self, node: Observer, expected: Expected) -> Iterable[Check]:
        from .checks import driver_checks

        return driver_checks(node, expected)

    def is_fixed_by(self, changes: Collection[str], node: Observer, check: str) -> bool:
        from .checks import is_fixed

        return is_fixed(node, check, changes)
