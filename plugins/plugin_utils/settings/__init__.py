"""Turns `rollout_*` variables into typed settings."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

from ...module_utils.errors import RolloutError
from .variables import PREFIX, FleetSettings, NodeSettings

__all__ = ["FleetSettings", "NodeSettings", "check_names", "known_names", "read_settings", "stored"]

Settings = TypeVar("Settings", FleetSettings, NodeSettings)

_NEAR_MATCH = 0.8
_FIELDS = {PREFIX + item.name: item for kind in (FleetSettings, NodeSettings) for item in fields(kind)}


def known_names(kind: type[FleetSettings | NodeSettings] | None = None) -> list[str]:
    return [PREFIX + item.name for item in fields(kind)] if kind else list(_FIELDS)


def read_settings(kind: type[Settings], variables: Mapping[str, Any]) -> Settings:
    """Validates and converts the variables. A null or blank one, as a form in AWX leaves it, counts as unset."""
    given = {
        item.name: item.metadata["read"](variables[PREFIX + item.name], PREFIX + item.name)
        for item in fields(kind)
        if variables.get(PREFIX + item.name) not in (None, "")
    }
    return kind(**given)


def stored(variables: Mapping[str, Any], kind: type[FleetSettings | NodeSettings]) -> dict[str, Any]:
    """The variables of that kind which a snapshot or plan carries."""
    return {name: variables[name] for name in known_names(kind) if name in variables and _is_stored(name)}


def _is_stored(name: str) -> bool:
    return bool(_FIELDS[name].metadata["stored"])


def check_names(names: Iterable[str]) -> list[str]:
    """Returns the unknown `rollout_*` names. One that looks like a typo is an error."""
    unknown = sorted(name for name in names if name.lower().startswith(PREFIX) and name not in _FIELDS)
    endings = [name.removeprefix(PREFIX) for name in _FIELDS]
    for name in unknown:
        ending = name.lower().removeprefix(PREFIX)
        for spelling in (ending, ending.removesuffix("_version").removesuffix("_branch")):
            if near := difflib.get_close_matches(spelling, endings, n=1, cutoff=_NEAR_MATCH):
                raise RolloutError(f"There is no variable {name}.", f"Did you mean {PREFIX}{near[0]}?")
    return unknown
