"""What a node's repositories offer, for the plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import RolloutError
from ..version import parse_version
from .containerd import containerd_offer, runtime_facts
from .driver.names import driver_repository
from .driver.offer import driver_offer
from .driver.state import stored_facts
from .facts import Offer
from .kubelet import kubelet_facts
from .packages import REPOSITORY_OPTIONS, PackageManager, Repository, require_package_manager
from .system import System
from .toolkit import toolkit_offer, toolkit_repository

_KEYS = ("driver", "toolkit", "docker", "containerd_tarball", "runc")


def read_offers(system: System, params: Mapping[str, Any]) -> dict[str, Offer]:
    packages = require_package_manager(system.host, system.os)
    options = _repository_options(params["repositories"] or {})
    offers = dict(_nvidia_offers(system, packages, params, options))
    if "containerd" in params["components"]:
        asked = params["containerd_version"]
        hint = None if asked in (None, "", "auto") else parse_version(asked, "containerd_version")
        facts = runtime_facts(system.host, packages, kubelet_facts(system.host))[0]
        offers["containerd"] = containerd_offer(system.host, packages, system.os, facts, options, hint)
    return offers


def _nvidia_offers(
    system: System, packages: PackageManager, params: Mapping[str, Any], options: Mapping[str, Any]
) -> Iterator[tuple[str, Offer]]:
    repositories: dict[str, Repository | None] = {}
    if "driver" in params["components"]:
        repositories["driver"] = driver_repository(system.os, options.get("driver"))
    if "toolkit" in params["components"]:
        repositories["toolkit"] = toolkit_repository(system.os, options.get("toolkit"))
    if not repositories:
        return
    with packages.index(*repositories.values(), strict=False) as index:
        for component in repositories:
            if component == "toolkit":
                offer = toolkit_offer(packages, index)
            else:
                offer = driver_offer(index, system, stored_facts(system.host, packages, system), params)
            if component in index.failures:
                offer["versions"].pop("nvidia", None)
                offer["errors"]["nvidia"] = str(index.failures[component])
            yield component, offer


def _repository_options(repositories: Mapping[str, Any]) -> Mapping[str, Any]:
    for name, options in repositories.items():
        if name not in _KEYS:
            raise RolloutError(f"repositories has no entry {name!r}.", f"Use {', '.join(_KEYS)}.")
        known = (
            name not in ("driver", "toolkit")
            or not isinstance(options, dict)
            or options.keys() <= REPOSITORY_OPTIONS.keys()
        )
        if not isinstance(options or {}, dict) or not known:
            raise RolloutError(
                f"repositories.{name} is not understood.", f"Give a dictionary of {', '.join(REPOSITORY_OPTIONS)}."
            )
    return repositories
