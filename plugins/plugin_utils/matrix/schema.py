"""Validates the matrix's data and builds the model from it. Errors name the entry."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import date
from typing import Any, TypeVar

from ...module_utils.errors import RolloutError
from ...module_utils.findings import SEVERITIES, Severity
from ...module_utils.node.components import COMPONENTS
from ...module_utils.version import Version, parse_version
from .gpus import Gpu, GpuTable, words
from .inputs import read_choice, read_date, read_fields, read_switch, read_text, shown
from .model import SETTINGS, Advisory, Component, Line, Matrix, Release, Rule
from .ranges import Range, read_range
from .stack import read_setting

T = TypeVar("T")

FLAVOURS = ("open", "proprietary")
PLACEHOLDER = re.compile(r"\{(\w+)\}")
SECTIONS = ("settings", "components", "rules", "generations", "gpus")
_RULE_ID = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
_PCI_IDS = re.compile(r"([0-9A-Fa-f]{4})(?:-([0-9A-Fa-f]{4}))?")

_COMPONENT = (
    "title line_fields hops end_of_life_severity advisory_severity advice install_floor lines advisories cdi_schemas"
    " backports minimum_drivers recommends_source source checked"
)
_LINE = (
    "kind status end_of_life planned released latest floor install_floor supports recommends releases events changes"
    " modules native_driver minor_driver verified reviewed source checked"
)


class _Entry:
    """One dictionary of the data, with its path for error messages."""

    def __init__(self, value: object, where: str, known: str) -> None:
        self.where = where
        self.fields = read_fields(value, known.split(), where)

    def get(self, name: str, read: Callable[[Any, str], T]) -> T | None:
        return read(self.fields[name], f"{self.where}.{name}") if name in self.fields else None

    def need(self, name: str, read: Callable[[Any, str], T], default: T | None = None) -> T:
        value = self.get(name, read)
        if value is not None:
            return value
        if default is None:
            raise RolloutError(f"{self.where}: {name} is missing.", f"Add {name} to that entry.")
        return default

    def choice(self, name: str, choices: Collection[str], default: str | None = None) -> str:
        return self.need(name, lambda value, where: read_choice(value, choices, where), default)

    def severity(self, name: str, default: Severity | None = None) -> Severity:
        return SEVERITIES[SEVERITIES.index(self.choice(name, SEVERITIES, default))]

    def each(self, name: str, read: Callable[[Any, str], T]) -> tuple[T, ...]:
        value = self.fields.get(name, [])
        return tuple(read(item, f"{self.where}.{name}") for item in (value if isinstance(value, list) else [value]))

    def table(self, name: str) -> list[tuple[Any, Any, str]]:
        """Key, value and path of each entry under `name`."""
        value = self.fields.get(name, {})
        if not isinstance(value, Mapping):
            raise RolloutError(f"{self.where}.{name}: expected a dictionary, got {shown(value)}.", "Write key: value.")
        return [(key, item, f"{self.where}.{name}.{key}") for key, item in value.items() if item is not None]

    def ranges(self, name: str, components: Collection[str]) -> dict[str, Range]:
        return {read_choice(key, components, at): read_range(item, at) for key, item, at in self.table(name)}

    def version_table(self, name: str) -> dict[Version, Version]:
        return dict(sorted((parse_version(key, at), parse_version(item, at)) for key, item, at in self.table(name)))


def _count(value: object, where: str) -> int:
    if isinstance(value, bool) or not str(value).isdecimal():
        raise RolloutError(f"{where}: {shown(value)} is not a whole number.", "Write one, like 90.")
    return int(str(value))


def _flavour(value: object, where: str) -> str:
    return read_choice(value, FLAVOURS, where)


def _version_in(line: Version) -> Callable[[object, str], Version]:
    def read(value: object, where: str) -> Version:
        version = parse_version(value, where)
        if version == line or not line.covers(version):
            raise RolloutError(
                f"{where}: {version} is not an exact version of {line}.",
                f"Give one that starts with {line}, or move it to its own entry.",
            )
        return version

    return read


def _release(version: Version, value: object, where: str, line: Line, components: Collection[str]) -> Release:
    entry = _Entry(value, where, "supports bundles native_driver released verified reviewed from_chart source checked")
    entry.get("checked", read_date)
    return Release(
        version=version,
        supports={**line.supports, **entry.ranges("supports", components)},
        bundles={str(key): read_text(item, at) for key, item, at in entry.table("bundles")},
        native_driver=entry.get("native_driver", parse_version),
        released=entry.get("released", read_date),
        verified=entry.need("verified", read_switch, line.verified),
        reviewed=entry.need("reviewed", read_switch, True),
        from_chart=entry.need("from_chart", read_switch, True),
        source=entry.need("source", read_text, line.source),
    )


def _line(key: object, value: object, where: str, owner: Component, components: Collection[str]) -> Line:
    version = parse_version(key, where)
    if len(version.parts) != owner.line_fields:
        example = "580" if owner.line_fields == 1 else "'1.36'"
        fix = f"Write it like {example}. Exact versions go under releases."
        raise RolloutError(f"{where}: {version} is not a {owner.line_noun}.", fix)
    entry = _Entry(value, where, _LINE)
    full_version = _version_in(version)
    line = Line(
        version=version,
        kind=entry.choice("kind", ("regular", "lts", "production", "feature"), "regular"),
        status=entry.choice("status", ("supported", "deprecated", "ended"), "supported"),
        end_of_life=entry.get("end_of_life", read_date),
        planned=entry.need("planned", read_switch, False),
        released=entry.get("released", read_date),
        latest=entry.get("latest", full_version),
        floor=entry.get("floor", full_version),
        install_floor=entry.get("install_floor", full_version),
        supports=entry.ranges("supports", components),
        recommends=entry.ranges("recommends", components),
        releases=(),
        events=tuple((read_date(day, at), read_text(text, at)) for day, text, at in entry.table("events")),
        changes=entry.each("changes", read_text),
        modules=entry.each("modules", _flavour) or FLAVOURS,
        native_driver=(entry.need if owner.key == "cuda" else entry.get)("native_driver", parse_version),
        minor_driver=entry.get("minor_driver", parse_version),
        verified=entry.need("verified", read_switch, True),
        reviewed=entry.need("reviewed", read_switch, True),
        source=entry.need("source", read_text, owner.source),
        checked=entry.need("checked", read_date, owner.checked),
    )
    releases = [
        _release(full_version(name, at), item, at, line, components) for name, item, at in entry.table("releases")
    ]
    return replace(line, releases=tuple(sorted(releases, key=lambda item: item.version))) if releases else line


def _advisory(name: object, value: object, where: str) -> Advisory:
    entry = _Entry(value, where, "affected first fixed score source checked")
    entry.get("checked", read_date)
    affected = [str(item) for item in entry.each("affected", read_range)]
    if not affected or "first" in entry.fields or "fixed" in entry.fields:
        first, fixed = entry.get("first", parse_version), entry.need("fixed", parse_version)
        affected.append(f">={first}, <{fixed}" if first else f"<{fixed}")
    return Advisory(
        name=str(name),
        affected=read_range(affected, where),
        score=str(entry.fields.get("score", "")),
        source=entry.need("source", read_text),
    )


def _component(key: str, value: object, where: str, components: Collection[str], checked: date) -> Component:
    if key in (*SETTINGS, "gpu"):
        raise RolloutError(f"{where}: {key} is a stack key that holds no version.", "Choose another name.")
    entry = _Entry(value, where, _COMPONENT)
    component = Component(
        key=key,
        title=entry.need("title", read_text, key),
        line_fields=int(entry.choice("line_fields", ("1", "2"), "2")),
        hops=entry.choice("hops", ("any", "next_line", "next_line_or_lts"), "any"),
        end_of_life_severity=entry.severity("end_of_life_severity", "warning"),
        advisory_severity=entry.severity("advisory_severity", "warning"),
        advice=entry.need("advice", read_text, ""),
        backports=entry.need("backports", read_switch, False),
        install_floor=entry.get("install_floor", parse_version),
        lines={},
        unreviewed={},
        advisories=tuple(_advisory(*item) for item in entry.table("advisories")),
        cdi_schemas=entry.version_table("cdi_schemas"),
        minimum_drivers=entry.version_table("minimum_drivers"),
        recommends_source=entry.need("recommends_source", read_text, ""),
        source=entry.need("source", read_text),
        checked=entry.need("checked", read_date, checked),
    )
    others = [name for name in components if name != key]
    lines = sorted((_line(*item, component, others) for item in entry.table("lines")), key=lambda line: line.version)
    reviewed = {line.version: line for line in lines if line.reviewed}
    if not reviewed and key in COMPONENTS:
        raise RolloutError(f"{where}: lines needs at least one entry.", "Remove single entries, not all of them.")
    return replace(component, lines=reviewed, unreviewed={line.version: line for line in lines if not line.reviewed})


def _rule(name: object, value: object, where: str, components: Collection[str], checked: date) -> Rule:
    if not _RULE_ID.fullmatch(str(name)):
        raise RolloutError(f"{where}: {shown(name)} is not a finding id.", "Use lower case and hyphens.")
    entry = _Entry(value, where, "severity component when absent message fix verified source checked")
    keys = (*components, *SETTINGS, "gpu")
    when = entry.need("when", lambda item, at: _Entry(item, at, " ".join(keys)))
    if not when.fields:
        raise RolloutError(f"{where}: when is empty, so the rule would match every stack.", "Add a condition.")
    message, fix = entry.need("message", read_text), entry.need("fix", read_text)
    for placeholder in PLACEHOLDER.findall(message + fix):
        if placeholder not in when.fields:
            raise RolloutError(f"{where}: the text uses {{{placeholder}}}.", "It can use only the keys under when.")
    severity = entry.severity("severity")
    return Rule(
        id=str(name),
        severity="warning" if severity == "error" and not entry.need("verified", read_switch, True) else severity,
        component=entry.choice("component", keys),
        versions={key: when.need(key, read_range) for key in when.fields if key in components},
        settings={key: _values(when, key) for key in when.fields if key not in components},
        absent=entry.each("absent", lambda item, at: read_choice(item, keys, at)),
        message=message,
        fix=fix,
        source=entry.need("source", read_text),
        checked=entry.need("checked", read_date, checked),
    )


def _values(when: _Entry, key: str) -> tuple[str, ...]:
    return when.each(key, read_text if key == "gpu" else lambda item, at: read_setting(key, item, at))


def _pci_block(value: object, where: str) -> tuple[int, int]:
    match = _PCI_IDS.fullmatch(value.strip()) if isinstance(value, str) else None
    if not match:
        raise RolloutError(f"{where}: {shown(value)} is not a PCI device ID.", "Write it in quotes, like '2330'.")
    return int(match[1], 16), int(match[2] or match[1], 16)


def _gpu_name(value: object, where: str) -> str:
    name = words(read_text(value, where))
    if not name.strip():
        raise RolloutError(f"{where}: {shown(value)} has no letter or digit.", "Name the model, like H100.")
    return name


def _generation(name: str, entry: _Entry) -> Gpu:
    entry.get("checked", read_date)
    return Gpu(
        generation=name,
        model=name.capitalize(),
        modules=entry.each("modules", _flavour) or FLAVOURS,
        last_branch=entry.get("last_branch", parse_version),
        last_cuda=entry.get("last_cuda", parse_version),
        grace=None,
        mig=None,
        datacenter=None,
        source=entry.need("source", read_text),
    )


def _gpus(data: _Entry) -> GpuTable:
    generations: dict[str, Gpu] = {}
    blocks: list[tuple[int, int, Gpu]] = []
    for name, value, where in data.table("generations"):
        entry = _Entry(value, where, "modules last_branch last_cuda pci_ids source checked")
        generations[name] = _generation(name, entry)
        blocks += [(*block, generations[name]) for block in entry.each("pci_ids", _pci_block)]
    models: dict[str, Gpu] = {}
    by_name: dict[str, Gpu] = {}
    by_pci_id: dict[int, Gpu] = {}
    for name, value, where in data.table("gpus"):
        entry = _Entry(value, where, "generation names pci_ids modules grace mig datacenter source checked")
        entry.get("checked", read_date)
        family = generations[entry.choice("generation", generations)]
        gpu = models[name] = replace(
            family,
            model=name,
            modules=entry.each("modules", _flavour) or family.modules,
            grace=entry.need("grace", read_switch, False),
            mig=entry.need("mig", read_switch, False),
            datacenter=entry.need("datacenter", read_switch, True),
            source=entry.need("source", read_text, family.source),
        )
        by_name.update(dict.fromkeys((_gpu_name(name, where), *entry.each("names", _gpu_name)), gpu))
        for first, last in entry.each("pci_ids", _pci_block):
            by_pci_id.update(dict.fromkeys(range(first, last + 1), gpu))
    by_name = dict(sorted(by_name.items(), key=lambda item: -len(item[0])))
    by_name.update({words(name): gpu for name, gpu in generations.items()})
    return GpuTable(generations, models, by_name, by_pci_id, tuple(blocks))


def _with_known_gpus(rule: Rule, gpus: GpuTable, where: str) -> Rule:
    """The rule with the GPUs that it names spelled as the table spells them."""
    if "gpu" not in rule.settings:
        return rule
    found = [gpus.find(name) for name in rule.settings["gpu"]]
    if None in found:
        name = rule.settings["gpu"][found.index(None)]
        raise RolloutError(f"{where}.when.gpu: {shown(name)} is not a known GPU.", "Add it under gpus.")
    return replace(rule, settings={**rule.settings, "gpu": tuple(gpu.model for gpu in found if gpu)})


def build_matrix(document: Mapping[str, Any], where: str) -> Matrix:
    data = _Entry(document, where, " ".join(SECTIONS))
    settings = data.need(
        "settings", lambda item, at: _Entry(item, at, "checked warn_days stale_days open_modules_from")
    )
    checked = settings.need("checked", read_date)
    keys = [key for key, _, _ in data.table("components")]
    gpus = _gpus(data)
    return Matrix(
        components={key: _component(key, item, at, keys, checked) for key, item, at in data.table("components")},
        rules=tuple(
            _with_known_gpus(_rule(name, item, at, keys, checked), gpus, at) for name, item, at in data.table("rules")
        ),
        gpus=gpus,
        warn_days=settings.need("warn_days", _count),
        stale_days=settings.need("stale_days", _count),
        open_modules_from=settings.need("open_modules_from", parse_version),
    )
