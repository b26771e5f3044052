"""A user's stack, read and checked."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils.findings import Finding, Severity, finding, unknown
from ...module_utils.version import Version
from .gpus import Gpu
from .inputs import read_choice, read_fields, read_switch
from .model import SETTINGS, SWITCH, Matrix

UNDECIDED = "-undecided"
_PRERELEASE = re.compile(r"\d[-~](rc|alpha|beta)(?![a-z])", re.IGNORECASE)
_ALIASES = {
    "k8s": "kubernetes",
    "cri_o": "crio",
    "operator": "gpu_operator",
    "container_toolkit": "toolkit",
    "nvidia_driver": "driver",
    "certmanager": "cert_manager",
}


@dataclass(frozen=True)
class Stack:
    versions: Mapping[str, Version]
    # Also holds `gpu`, as the user wrote it.
    settings: Mapping[str, str]
    gpu: Gpu | None
    # Keys given as a release candidate or the like, whose number alone would pass for the release.
    prereleases: tuple[str, ...] = ()

    def __contains__(self, key: str) -> bool:
        return key in self.versions or key in self.settings

    def get(self, key: str) -> Version | str | None:
        return self.versions.get(key) or self.settings.get(key)

    def changed(self, values: Mapping[str, Version | str | None]) -> Stack:
        """A copy with these keys set, or taken out where the value is None."""
        merged = {**self.versions, **self.settings, **values}
        versions = {key: value for key, value in merged.items() if isinstance(value, Version)}
        return Stack(versions, {key: value for key, value in merged.items() if isinstance(value, str)}, self.gpu)


class Check(NamedTuple):
    """One check and the keys that it reads, so that a search can tell when it need not run again."""

    keys: tuple[str, ...]
    run: Callable[[Stack], list[Finding]]


def undecided(id: str, severity: Severity, component: str, doubt: str, source: str) -> Finding:
    """The finding for a rule that only some patches of a minor version match. A possible error counts as unknown."""
    message, fix = f"Undecided without an exact version: {doubt}", "Give the full version."
    if severity == "error":
        return unknown(id + UNDECIDED, component, "", message, fix, source)
    return finding(id + UNDECIDED, "info", component, "", message, fix, source)


def read_version(matrix: Matrix, component: str, value: object, key: str) -> Version:
    """The version of `component` that a user gave for `key`."""
    return matrix.component(component).read(value, key)


def read_setting(name: str, value: object, key: str) -> str:
    if SETTINGS[name] == SWITCH:
        return "true" if read_switch(value, key) else "false"
    # YAML reads `mig: off` as false.
    return read_choice("none" if name == "mig" and value is False else value, SETTINGS[name], key)


def read_stack(matrix: Matrix, value: object, where: str = "stack") -> Stack:
    if isinstance(value, Stack):
        return value
    versions: dict[str, Version] = {}
    settings: dict[str, str] = {}
    gpu, prereleases = None, []
    for key, item in read_fields(value, {*matrix.components, *SETTINGS, "gpu"}, where, _ALIASES).items():
        if key == "gpu":
            gpu = matrix.gpu(item)
            settings[key] = item.model if isinstance(item, Gpu) else str(item).strip()
        elif key in SETTINGS:
            settings[key] = read_setting(key, item, key)
        else:
            versions[key] = matrix.components[key].read(item, key)
            prereleases += [key] if _PRERELEASE.search(str(item)) else []
    return Stack(versions, settings, gpu, tuple(prereleases))
