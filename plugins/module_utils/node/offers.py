"""What a node's repositories offer, for the plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from ..errors import RolloutError
from ..version import parse_version
from .containerd import containerd_offer, runtime_facts
from .driver.names import driver_repository
from .driver.offer import driver_offer
from .driver.resolve import choose_source
from .driver.state import stored_facts
from .facts import Offer
from .kubelet import kubelet_facts
from .packages import REPOSITORY_OPTIONS, Index, PackageManager, Repository, require_package_manager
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
    with ExitStack() as stack:
        for component, (index, error) in _indexes(stack, packages, repositories).items():
            if component == "toolkit":
                offer = toolkit_offer(packages, index) if index else _nothing("nvidia", error)
            else:
                driver = stored_facts(system.host, packages, system)
                source = choose_source(system, driver, params["driver_source"])
                offer = driver_offer(index, system, driver, params) if index else _nothing(source, error)
            if error:
                offer["versions"].pop("nvidia", None)
                offer["errors"]["nvidia"] = error
            yield component, offer


def _indexes(
    stack: ExitStack, packages: PackageManager, repositories: Mapping[str, Repository | None]
) -> dict[str, tuple[Index | None, str]]:
    """One index for all where that works. Otherwise each gets its own, or the site's sources and an error."""
    if not repositories:
        return {}
    try:
        return dict.fromkeys(repositories, (stack.enter_context(packages.index(*repositories.values())), ""))
    except RolloutError as error:
        if len(repositories) > 1:
            return {name: _indexes(stack, packages, {name: repositories[name]})[name] for name in repositories}
        fallback = _indexes(stack, packages, {"": None})[""][0] if any(repositories.values()) else None
        return dict.fromkeys(repositories, (fallback, str(error)))


def _nothing(source: str, error: str) -> Offer:
    return Offer(versions={}, source=source, restorable=False, errors={source: error})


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
