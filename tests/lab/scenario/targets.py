"""Finds the versions that a scenario upgrades to, and stocks the lab's repositories for them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..errors import LabError
from ..kinds import Software
from ..packages.stock import DRIVERS, STANDARD, TOOLKITS, Stock, numbers
from . import fields, versions
from .fields import Problems

_VARIABLE = r"rollout_(driver|containerd|toolkit|operator)"


@dataclass(frozen=True)
class Target:
    component: str
    value: str
    place: str
    is_float: bool = False

    @property
    def version(self) -> str | None:
        """None where the value is a word or a template, which only the run can resolve."""
        if self.value.lower() in ("auto", "latest", "keep") or "{{" in self.value or "$" in self.value:
            return None
        if self.is_float and self.value.endswith("0"):
            raise LabError(f"YAML reads {self.value} as {float(self.value)}. Put it in quotes.")
        return fields.version(self.value)


def _in_node(node: yaml.Node, file: str, seen: set[int]) -> Iterator[Target]:
    if id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        for component, value in re.findall(rf"\b{_VARIABLE}=['\"]?([\w.{{$]+)", node.value):
            yield Target(component, value, f"{file}, line {node.start_mark.line + 1}, rollout_{component}")
    for child in node.value if isinstance(node, yaml.SequenceNode) else ():
        yield from _in_node(child, file, seen)
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        match = re.fullmatch(_VARIABLE, str(key.value))
        if match and isinstance(value, yaml.ScalarNode) and not value.tag.endswith(":null"):
            place = f"{file}, line {key.start_mark.line + 1}, {key.value}"
            yield Target(match[1], value.value, place, value.tag.endswith(":float"))
        else:
            yield from _in_node(value, file, seen)


def find(directory: Path, problems: Problems) -> list[Target]:
    """The targets in the scenario's YAML files: variables of playbooks and inventories, and `name=value` options."""
    found: list[Target] = []
    for path in sorted({*directory.rglob("*.yml"), *directory.rglob("*.yaml")} - {directory / "lab.yml"}):
        name = str(path.relative_to(directory))
        try:
            for document in list(yaml.compose_all(fields.read_bytes(path), yaml.SafeLoader)):
                found += _in_node(document, name, set())
        except yaml.YAMLError as error:
            # Further down there may be templates, which need not be YAML yet.
            if path.parent == directory:
                problems.add(name, f"This is not YAML: {' '.join(str(error).split())}")
    return found


def _ordered(found: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(found), key=numbers))


def newest_of_each(component: str, offered: Iterable[str], starts: Collection[str]) -> list[str]:
    """Of all that a real repository has, what a run could choose: the newest of each branch or minor version."""
    width = 1 if component == "driver" else 2
    oldest = min((numbers(version)[:width] for version in starts), default=())
    return list({numbers(v)[:width]: v for v in _ordered(offered) if numbers(v)[:width] >= oldest}.values())


def starting(component: str, nodes: Iterable[Software]) -> set[str]:
    """The versions that nodes start with, other than Debian's real driver."""
    found = (getattr(node, component) for node in nodes)
    return {version for version in found if version and versions.can_build(component, version)}


def built(
    component: str, base: Iterable[str] | None, starts: set[str], targets: list[Target], problems: Problems
) -> tuple[str, ...]:
    """The driver or toolkit versions to offer: `base` or the standard ones, the nodes' own, and the exact targets."""
    offered = {*((DRIVERS if component == "driver" else TOOLKITS) if base is None else base), *starts}
    wanted: dict[str, str] = {}
    for target in (target for target in targets if target.component == component):
        with problems.at(target.place):
            if version := target.version:
                wanted[target.place] = version
    offered |= {version for version in wanted.values() if versions.can_build(component, version)}
    for place, version in wanted.items():
        if not fields.newest(version, list(offered)):
            problems.add(
                place,
                f"The lab offers no {component} {version}. It offers {', '.join(_ordered(offered))}. Choose one, or "
                f"give any full version from {versions.buildable(component)} here or under `offers` in lab.yml.",
            )
    return _ordered(offered)


def containerd(
    at_hand: Mapping[str, str], starts: set[str], targets: list[Target], problems: Problems, *, is_standard: bool
) -> tuple[str | Path, ...]:
    """The builds of containerd to offer.

    With tarballs, Debian's builds are left out unless a node or a target needs them: a newer one would be chosen first.
    """
    tarballs = {version: Path(origin) for origin, version in at_hand.items() if origin not in STANDARD.containerd}
    debian = {at_hand[str(age)]: age for age in STANDARD.containerd}
    needed = {*tarballs, *starts} if tarballs else set(debian)
    mine = [target for target in targets if target.component == "containerd"]
    for target in mine:
        with problems.at(target.place):
            if (version := target.version) and not fields.newest(version, list(needed)):
                needed.add(versions.containerd(list({*debian, *tarballs}), version))
    if not (is_standard or tarballs or any(target.value.lower() not in ("auto", "latest") for target in mine)):
        problems.add(
            "converge.yml",
            f"The lab has only containerd {' and '.join(debian)}, so it cannot show what `auto` or `latest` would "
            "choose on your nodes. Set rollout_containerd to one of them or to keep, or add the release that you will "
            "install to `containerd_tarballs` in lab.yml.",
        )
    return tuple({**debian, **tarballs}[version] for version in _ordered(needed))


def check_operator(targets: list[Target], problems: Problems) -> None:
    for target in (target for target in targets if target.component == "operator"):
        with problems.at(target.place):
            if version := target.version:
                versions.gpu_operator(version)


def stock(
    nodes: Collection[Software], drivers: tuple[str, ...], toolkits: tuple[str, ...], builds: tuple[str | Path, ...]
) -> Stock:
    """Where these nodes take their driver from Canonical or prebuilt, every driver on offer comes in that form too."""

    def family(standard: tuple[str, ...], users: list[Software]) -> tuple[str, ...]:
        is_enough = drivers == DRIVERS and starting("driver", users) <= set(standard)
        return drivers if users and not is_enough else tuple(version for version in standard if version in drivers)

    canonical = [node for node in nodes if node.system.id == "ubuntu" and node.driver_source == "distro"]
    precompiled = [node for node in nodes if node.system.is_el and node.driver_modules == "prebuilt"]
    return Stock(
        drivers,
        family(STANDARD.canonical_server, [node for node in canonical if node.driver_server]),
        family(STANDARD.canonical_plain, [node for node in canonical if not node.driver_server]),
        tuple(version for version in family(STANDARD.precompiled, precompiled) if numbers(version)[0] < 615),
        toolkits,
        builds,
    )
