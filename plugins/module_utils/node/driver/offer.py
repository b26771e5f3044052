"""The driver versions that a node could install, by source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...version import Version
from ..facts import DriverFacts, Flavor, Offer
from ..packages import Index
from ..system import System
from .catalog import Catalog
from .names import Source, package_names
from .resolve import choose_prebuilt, choose_source


def driver_offer(index: Index, system: System, driver: DriverFacts, params: Mapping[str, Any]) -> Offer:
    flavor = params["driver_flavor"]
    flavors: list[Flavor] = ["open", "proprietary"] if flavor == "auto" else [flavor]
    chosen = choose_source(system, driver, params["driver_source"])
    sources: list[Source] = ["nvidia", "distro"] if system.os["id"] == "ubuntu" else [chosen]
    versions: dict[str, list[str]] = {}
    losses: dict[str, dict[str, list[str]]] = {}
    for source in sources:
        names = package_names(system.os, source, params["package_names"] if source == chosen else None)
        prebuilt = choose_prebuilt(system, driver, names, params["kernel_modules"] if source == chosen else "auto")
        catalog = Catalog(index, system, source, names, prebuilt)
        offered = catalog.versions(flavors)
        versions[source] = list(map(str, offered))
        if lost := {str(version): found for version in offered if (found := _losses(catalog, version, flavors))}:
            losses[source] = lost
    errors = {source: " ".join(index.problems[:3]) for source in versions if index.problems and not versions[source]}
    restorable = not index.missing(driver["packages"])
    return Offer(versions=versions, source=chosen, restorable=restorable, errors=errors, losses=losses)


def _losses(catalog: Catalog, version: Version, flavors: list[Flavor]) -> list[str]:
    """The shortest list of lost packages among these flavours. Staging checks the flavour that the plan chooses."""
    selections = (catalog.select(version, flavor) for flavor in flavors)
    return min((catalog.losses(selection) for selection in selections if not selection.lacking), key=len)
