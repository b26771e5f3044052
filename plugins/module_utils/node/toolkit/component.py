"""The Container Toolkit as a node component."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..facts import NodeFacts, Offer, ToolkitFacts
from ..interface import NodeComponent, OfferRequest
from ..observe import Observer
from ..packages import PackageManager, Repository
from ..verify.model import Check, Expected, fits
from .install import MANAGED_PATHS, toolkit_offer, toolkit_repository
from .state import COMPONENT, toolkit_packages


class Toolkit(NodeComponent[ToolkitFacts]):
    name = COMPONENT
    title = "Toolkit"
    description = "the Container Toolkit"
    unread = ToolkitFacts(owner="none", version=None, packages={}, in_lockstep=False, pinned=False, foreign_holds=[])
    repositories = (COMPONENT,)
    is_operand = True

    def version(self, facts: ToolkitFacts) -> str | None:
        return facts["version"]

    def can_manage(self, facts: ToolkitFacts, node: NodeFacts, is_named: bool) -> bool:
        return facts["owner"] in ("packages", "none")

    def read(self, node: Observer) -> ToolkitFacts:
        return node.toolkit

    def repository(self, node: Observer, mirrors: Mapping[str, Any]) -> Repository | None:
        return toolkit_repository(node.system.os, mirrors.get(self.name))

    def offer(self, request: OfferRequest) -> Offer:
        return request.unless_failed(toolkit_offer(request.packages, request.index()), self.name, "nvidia")

    def packages(self, manager: PackageManager) -> Iterable[str]:
        return toolkit_packages(manager)

    def origin(self, node: Observer, mirrors: Mapping[str, Any]) -> Repository | None:
        return self.repository(node, mirrors) if node.toolkit["packages"] else None

    def paths(self, node: Observer) -> Iterable[str]:
        return MANAGED_PATHS

    def checks(self, node: Observer, expected: Expected) -> Iterator[Check]:
        wanted = expected.versions.get(self.name)
        if wanted is None:
            return
        present = node.toolkit["version"]
        others = sorted({version for version in node.toolkit["packages"].values() if not fits(wanted, version)})
        if others or not fits(wanted, present):
            message = f"The Container Toolkit is {' and '.join(others) or present or 'absent'}, not {wanted}."
            yield Check("toolkit", "failed", message, "Run gpufleet.rollout.container_toolkit.")
        else:
            yield Check("toolkit", "passed", f"The Container Toolkit is {present}.")
