"""What a node's repositories offer, for the plan."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any

from ..errors import RolloutError
from .components import COMPONENTS, MIRRORS, require_known
from .facts import Offer
from .host import Host
from .interface import OfferRequest
from .observe import Observer
from .packages import REPOSITORY_OPTIONS, Index, require_package_manager


def read_offers(host: Host, params: Mapping[str, Any]) -> dict[str, Offer]:
    names = COMPONENTS if params["components"] is None else params["components"]
    require_known(names, "components")
    node, asked = Observer(host), [component for name, component in COMPONENTS.items() if name in names]
    packages = node.packages = require_package_manager(host, node.system.os)
    mirrors = _repository_options(params["repositories"] or {})
    repositories = [component.repository(node, mirrors) for component in asked]
    with ExitStack() as stack:

        @cache
        def index() -> Index:
            return stack.enter_context(packages.index(*repositories, strict=False))

        request = OfferRequest(node, packages, params, mirrors, index)
        return {component.name: component.offer(request) for component in asked}


def _repository_options(repositories: Mapping[str, Any]) -> Mapping[str, Any]:
    for name, options in repositories.items():
        if name not in MIRRORS:
            raise RolloutError(f"repositories has no entry {name!r}.", f"Use {', '.join(MIRRORS)}.")
        # The options of any other key are checked where its source is read, and fail only that source.
        known = name not in COMPONENTS or not isinstance(options, dict) or options.keys() <= REPOSITORY_OPTIONS.keys()
        if not isinstance(options or {}, dict) or not known:
            raise RolloutError(
                f"repositories.{name} is not understood.", f"Give a dictionary of {', '.join(REPOSITORY_OPTIONS)}."
            )
    return repositories
