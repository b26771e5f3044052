"""Reads a scenario's directory, and refuses whatever the lab cannot supply before anything boots."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from .. import gpus
from ..conda import KUBERNETES
from ..errors import LabError
from ..kinds import Kind
from ..lab import NODE_NAME
from ..packages.containerd import tarball_version
from ..packages.stock import STANDARD, Stock
from . import fields, nodes, snapshot, targets, versions
from .fields import Problems, Section
from .snapshot import DIFFERENCES, Snapshot

KEYS = (
    *("nodes", "snapshot", "hosts", "override", "accept", "max_nodes", "offers", "containerd_tarballs"),
    *("cluster", "kubernetes", "gpu_operator", "gpu_operator_values", "workloads", "python39"),
)
MAX_NODES = 4
_BUILT = {"driver": versions.driver, "toolkit": versions.toolkit}
_CANNOT = "The lab cannot run {} as it is written, and nothing was booted."


@dataclass
class Scenario:
    directory: Path
    # Whether it has only named kinds of node and the lab's containerd, and so gets the inventory's standard variables.
    is_standard: bool
    cluster: bool
    kubernetes: str
    workloads: bool
    python39: bool
    # The versions of containerd at hand, by `old`, `new` or the path of their tarball.
    containerd: Mapping[str, str]
    nodes: dict[str, Kind] = field(default_factory=dict)
    stock: Stock = STANDARD
    gpu_operator: str = ""
    gpu_operator_values: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def containerd_of(self, kind: Kind) -> str:
        return self.containerd.get(kind.software.containerd, kind.software.containerd)

    def summary(self) -> Iterator[str]:
        """What will boot, and what it can upgrade to."""
        for name, kind in self.nodes.items():
            yield f"{name}: {nodes.summary(kind, self.containerd_of(kind))}"
        operator = f", GPU Operator {self.gpu_operator}" if self.gpu_operator else ""
        yield f"Cluster: Kubernetes {self.kubernetes}{operator}" if self.cluster else "Cluster: none"
        yield f"Drivers on offer: {', '.join(self.stock.drivers)}"
        yield f"Toolkits on offer: {', '.join(self.stock.toolkits)}"
        yield f"containerd on offer: {', '.join(self.containerd[str(origin)] for origin in self.stock.containerd)}"
        yield from self.notes


def _tarballs(directory: Path, value: object) -> dict[str, str]:
    paths = [fields.local_path(directory, name) for name in fields.texts(value)]
    if missing := [path for path in paths if not path.is_file()]:
        raise LabError(f"There is no file {missing[0]}.")
    return {str(path): tarball_version(path) for path in paths}


def _node_name(host: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", host.lower())[:40].strip("-")


def _hosts(top: Section, source: Snapshot, notes: list[str]) -> list[str]:
    """The hosts of the snapshot that boot besides those under `nodes`."""
    if "hosts" in top or "nodes" in top:
        return top.get("hosts", fields.texts, [])
    classes = source.classes()
    limit = top.get("max_nodes", fields.number(1, 100), MAX_NODES)
    if len(classes) > limit:
        listing = "".join(f"\n    {names[0]} ({len(names)} like it): {_glance(source, names[0])}" for names in classes)
        top.problems.add(
            top.place,
            f"The snapshot has {len(classes)} classes of node, and at most {limit} nodes boot. "
            f"Choose some with `hosts`, or raise `max_nodes`.{listing}",
        )
        top.problems.check(_CANNOT.format("the scenario"))
    notes += [f"{_node_name(names[0])} stands for {len(names)} hosts." for names in classes if len(names) > 1]
    notes += [f"{name} is left out, since the snapshot has no facts of it." for name in source.unread]
    return [names[0] for names in classes]


def _glance(source: Snapshot, name: str) -> str:
    host = source.hosts[name]
    gpu = host.description["gpu"]
    parts = [host.description["os"], model.name if (model := gpus.find(gpu)) else gpu]
    parts += [f"{key} {host.description.get(key, 'none')}" for key in ("driver", "containerd", "toolkit")]
    return ", ".join([*parts, *host.differences])


def _entries(top: Section, source: Snapshot | None, notes: list[str]) -> dict[str, dict[str, Any]]:
    """Each node's own keys, by its name."""
    found: dict[str, dict[str, Any]] = {}
    given = [(_node_name(host), {"host": host}) for host in (_hosts(top, source, notes) if source else ())]
    for name, entry in [*given, *top.get("nodes", fields.mapping, {}).items()]:
        with top.problems.at(name):
            if not re.fullmatch(NODE_NAME, name):
                raise LabError("This cannot name a node. Use up to 40 small letters, digits and hyphens.")
            if name in found:
                raise LabError("Two nodes would have this name. Give each its own under `nodes`, with `host`.")
            found[name] = {"kind": entry} if isinstance(entry, str) else fields.mapping(entry)
    if not found and not top.problems.count:
        top.problems.add(
            top.place, "There is no node to boot. Give `nodes`, or a `snapshot` with a host that was read."
        )
    return found


def _from_host(own: dict[str, Any], source: Snapshot | None) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The node's keys over those of its host in the snapshot, and what the lab cannot reproduce of that host."""
    if "host" not in own:
        return own, ()
    name = fields.text(own["host"])
    if source is None or "kind" in own:
        raise LabError("`host` needs a `snapshot`, and takes the place of `kind`.")
    if name in source.unread:
        raise LabError(f"The snapshot has no facts of {name}: {source.unread[name]}")
    if name not in source.hosts:
        firsts = ", ".join(names[0] for names in source.classes())
        raise LabError(f"The snapshot has no host {name!r}. One host of each class: {firsts}.")
    host = source.hosts[name]
    merged = {**host.description, "groups": host.groups, **own}
    merged["files"] = host.description["files"] | fields.mapping(own.get("files", {}))
    return merged, (*host.differences, *["redacted-config"] * host.redacted(merged))


def _read_nodes(top: Section, source: Snapshot | None, scenario: Scenario) -> list[str]:
    """Fill in the scenario's nodes, and return the hosts of the snapshot that they come from."""
    context = nodes.Context(scenario.directory, scenario.containerd, scenario.cluster)
    override = Section(top.values.get("override", {}), nodes.KEYS, "override", top.problems).values
    override = {key: value for key, value in override.items() if key in nodes.KEYS}
    accepted = top.get("accept", lambda value: list(map(fields.choice(*DIFFERENCES), fields.texts(value))), [])
    has_operator = "gpu_operator" in top and not fields.is_none(top.values["gpu_operator"])
    differences = {"the cluster": source.differences if source and has_operator else ()}
    hosts = []
    for name, entry in _entries(top, source, scenario.notes).items():
        with top.problems.at(name):
            values, differences[name] = _from_host(override | entry, source)
            scenario.nodes[name] = nodes.describe(Section(values, nodes.KEYS, name, top.problems), context)
            scenario.is_standard &= values.keys() == {"kind"}
            hosts += [fields.text(values["host"])] if "host" in values else []
    for place, names in differences.items():
        for name in names:
            if name in accepted:
                scenario.notes.append(f"Accepted for {place}: {name}.")
            else:
                top.problems.add(place, f"{DIFFERENCES[name]} To rehearse it so, add {name} to `accept`.")
    return hosts


def _offered(component: str, value: object) -> list[str]:
    return [_BUILT[component](item) for item in fields.texts(value)]


def _read_stock(top: Section, offers: list[dict[str, set[str]]], scenario: Scenario) -> None:
    """`offers` has what the repositories of each host from the snapshot had."""
    problems, software = top.problems, [kind.software for kind in scenario.nodes.values()]
    wanted = targets.find(scenario.directory, problems)
    given = Section(top.values.get("offers", {}), _BUILT, "offers", problems)
    built = {}
    for component in _BUILT:
        starts, real = targets.starting(component, software), {v for offer in offers for v in offer.get(component, ())}
        base = given.get(component, partial(_offered, component), None)
        if base is None and real:
            base = targets.newest_of_each(component, real, starts)
            lacking = [version for version in base if not versions.can_build(component, version)]
            # Where no node has it yet, the list starts at the oldest of the repository, which no run would choose.
            if lacking and base[-1] in lacking:
                problems.add(
                    "snapshot",
                    f"Your repositories offer {component} {base[-1]}, and the lab builds "
                    f"{versions.buildable(component)}. List what to offer under `offers.{component}`.",
                )
            base = [version for version in base if version not in lacking]
        elif base is None and not scenario.is_standard:
            scenario.notes.append(f"The {component}s on offer are the lab's. `offers.{component}` lists your own.")
        # The GPU Operator takes its own from images.
        is_packaged = not scenario.gpu_operator or any(getattr(node, component) for node in software)
        built[component] = targets.built(component, base, starts, wanted if is_packaged else [], problems)
    starts = {scenario.containerd_of(kind) for kind in scenario.nodes.values()}
    builds = targets.containerd(scenario.containerd, starts, wanted, problems, is_standard=scenario.is_standard)
    targets.check_operator(wanted, problems)
    scenario.stock = targets.stock(software, built["driver"], built["toolkit"], builds)


def _read_operator(top: Section, source: Snapshot | None, scenario: Scenario) -> None:
    release = top.get("gpu_operator", lambda value: "" if fields.is_none(value) else versions.gpu_operator(value), "")
    if not (release and scenario.cluster):
        if "gpu_operator_values" in top:
            top.problems.add(top.place, "`gpu_operator_values` needs a `gpu_operator` and a cluster.")
        return
    values = {
        part: {"enabled": any(kind.gpus and not getattr(kind.software, part) for kind in scenario.nodes.values())}
        | (source.operator_values.get(part, {}) if source else {})
        for part in ("driver", "toolkit")
    }
    for key, value in top.get("gpu_operator_values", partial(fields.values_file, scenario.directory), {}).items():
        values[key] = values[key] | value if key in values and isinstance(value, dict) else value
    scenario.gpu_operator, scenario.gpu_operator_values = release, values


def _top(directory: Path, problems: Problems) -> tuple[Section, Snapshot | None]:
    """lab.yml over what its snapshot says of the cluster."""
    if not directory.is_dir():
        raise LabError(f"{directory} is not a directory. Give the one that holds lab.yml.")
    if missing := [name for name in ("lab.yml", "molecule.yml", "converge.yml") if not (directory / name).is_file()]:
        raise LabError(f"{directory} lacks {' and '.join(missing)}. Copy molecule/own_nodes to start a scenario.")
    top = Section(fields.load(directory / "lab.yml"), KEYS, "lab.yml", problems)
    source = top.get("snapshot", lambda value: snapshot.read(fields.local_path(directory, value)), None)
    if "snapshot" not in top:
        for key in {"hosts", "accept", "max_nodes"} & top.values.keys():
            problems.add(top.place, f"`{key}` needs a `snapshot`.")
    if not top.get("cluster", fields.flag, True):
        for key in sorted({"kubernetes", "gpu_operator", "workloads"} & top.values.keys()):
            if str(top.values[key]).lower() not in ("false", "none"):
                problems.add(top.place, f"`{key}` needs a cluster.")
    elif source:
        top.values = source.cluster | top.values
    problems.check(_CANNOT.format(directory))
    return top, source


def read(directory: Path, debian: Mapping[str, str]) -> Scenario:
    """Read a scenario. `debian` has the versions of Debian's `old` and `new` builds of containerd."""
    directory, problems = directory.resolve(), Problems()
    top, source = _top(directory, problems)
    tarballs = top.get("containerd_tarballs", partial(_tarballs, directory), {})
    scenario = Scenario(
        directory,
        is_standard=not tarballs,
        cluster=top.get("cluster", fields.flag, True),
        kubernetes=top.get("kubernetes", versions.kubernetes, KUBERNETES[-1]),
        workloads=top.get("workloads", fields.flag, False),
        python39=top.get("python39", fields.flag, False),
        containerd={**debian, **tarballs},
    )
    hosts = _read_nodes(top, source, scenario)
    _read_operator(top, source, scenario)
    _read_stock(top, [source.offers[host] for host in hosts] if source else [], scenario)
    how = "A value from the snapshot is replaced in lab.yml: a node's under `override`, the cluster's at the top."
    problems.check(_CANNOT.format(directory), how if source else "")
    if source:
        scenario.notes.append("The snapshot's rollout_* variables and Helm values are not applied.")
    return scenario
