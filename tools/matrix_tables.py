"""Writes docs/matrix-tables.md from the matrix's data: `make docs`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import Line, Matrix, load_matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.model import Component
from tools.markdown import code, link, table

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "matrix-tables.md"


def ranges(matrix: Matrix, entries: Mapping[str, object]) -> str:
    return "; ".join(f"{matrix.components[key].title} `{value}`" for key, value in entries.items())


def notes(line: Line) -> str:
    words = [{"regular": "", "lts": "LTS"}.get(line.kind, line.kind), "" if line.status == "supported" else line.status]
    words += [
        f"{line.modules[0]} modules only" if len(line.modules) == 1 else "",
        "" if line.verified else "unverified",
        "" if line.reviewed else "only from a feed",
    ]
    return ", ".join(filter(None, words))


def all_lines(component: Component) -> list[Line]:
    return [*component.lines.values(), *component.unreviewed.values()]


def lines_table(matrix: Matrix, component: Component) -> list[str]:
    columns: dict[str, Callable[[Line], object]] = {
        "Version": lambda line: line.version,
        "Notes": notes,
        "Released": lambda line: line.released,
        "Latest release": lambda line: line.latest,
        "End of life": lambda line: line.end_of_life and f"{line.end_of_life}{' (planned)' if line.planned else ''}",
        "Security floor": lambda line: line.floor,
        "Lowest version to install": lambda line: line.install_floor,
        "Native driver": lambda line: line.native_driver,
        "Needs forward compatibility below": lambda line: line.minor_driver,
        "Supports": lambda line: ranges(matrix, line.supports),
        "Recommends": lambda line: ranges(matrix, line.recommends),
        "Other dates": lambda line: "; ".join(f"{day}: {event}" for day, event in line.events),
        "Source, if different": lambda line: link(line.source) if line.source != component.source else "",
    }
    return table(list(columns), ([cell(line) for cell in columns.values()] for line in all_lines(component)))


def releases_table(matrix: Matrix, component: Component) -> list[str]:
    releases = [(line, release) for line in all_lines(component) for release in line.releases]
    bundled = list(dict.fromkeys(name for _, release in releases for name in release.bundles))
    rows = []
    for line, release in releases:
        own = {key: value for key, value in release.supports.items() if value != line.supports.get(key)}
        doubt = (
            "support ranges not reviewed"
            if not release.reviewed
            else ""
            if release.from_chart
            else "defaults not read from the chart"
        )
        bundles = map(release.bundles.get, bundled)
        rows.append([release.version, release.released, release.native_driver, *bundles, ranges(matrix, own), doubt])
    return table(["Release", "Released", "Native driver", *map(code, bundled), "Supports, if different", "Notes"], rows)


def component_section(matrix: Matrix, component: Component) -> list[str]:
    advisories = ([a.name, a.score, code(a.affected), link(a.source)] for a in component.advisories)
    changes = ([line.version, change] for line in component.lines.values() for change in line.changes)
    return [
        f"## {component.title} (`{component.key}`)",
        f"Source: {link(component.source)}, as of {component.checked}.",
        *lines_table(matrix, component),
        *releases_table(matrix, component),
        *table(["Major version", "Lowest driver"], component.minimum_drivers.items()),
        *table(["Advisory", "CVSS", "Affects", "Source"], advisories),
        *table(["From version", "Highest CDI schema"], component.cdi_schemas.items()),
        *table(["Version", "Breaking change"], changes),
    ]


def gpu_section(matrix: Matrix) -> list[str]:
    ids: dict[str, list[str]] = {}
    for device, gpu in matrix.gpus.by_pci_id.items():
        ids.setdefault(gpu.model, []).append(f"{device:04X}")
    generations = (
        [gpu.model, " or ".join(gpu.modules), gpu.last_branch, gpu.last_cuda, link(gpu.source)]
        for gpu in matrix.gpus.generations.values()
    )
    models = (
        [
            name,
            gpu.generation.capitalize(),
            " or ".join(gpu.modules),
            "yes" if gpu.mig else "",
            "yes" if gpu.grace else "",
            "" if gpu.datacenter else "no",
            " ".join(ids.get(name, [])),
        ]
        for name, gpu in matrix.gpus.models.items()
    )
    return [
        "## GPUs (`gpu`)",
        *table(["Generation", "Kernel modules", "Last driver branch", "Last CUDA", "Source"], generations),
        *table(["Model", "Generation", "Kernel modules", "MIG", "Grace", "Forward compatibility", "PCI IDs"], models),
    ]


def render() -> str:
    matrix = load_matrix()
    blocks = [
        "# Matrix tables",
        "`make docs` writes this page from `plugins/plugin_utils/matrix/data/`. [The matrix](matrix.md) explains the\n"
        "filters, the range syntax and how to change the data. [Findings](findings.md#versions-and-compatibility)\n"
        "lists the ids and the rules.",
        "A *security floor* is the first version of a branch with the current security fixes. A CUDA version's\n"
        "*native driver* is the first that runs it with every feature. A version outside *Supports* is an error, and\n"
        "one outside *Recommends* is a warning.",
        *(block for component in matrix.components.values() for block in component_section(matrix, component)),
        *gpu_section(matrix),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
