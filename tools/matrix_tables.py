"""Writes docs/matrix-tables.md from the matrix's data: `.venv/bin/python tools/matrix_tables.py`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "matrix-tables.md"
sys.path.insert(0, str(ROOT))

from plugins.plugin_utils.matrix import Line, Matrix, load_matrix  # noqa: E402
from plugins.plugin_utils.matrix.model import Component, Rule  # noqa: E402

# The findings that the engine makes from the tables. X and Y are stack keys, written with hyphens.
COMPUTED = [
    ("X-end-of-life", "error for a driver, else warning", "The line or branch gets no more fixes."),
    ("X-end-of-life-soon", "warning", "Its end of life is near."),
    ("X-deprecated", "warning", "The vendor has deprecated the line."),
    ("X-feature-branch", "warning", "The branch has no promised support period."),
    ("X-security-floor", "error", "The build is below its branch's security floor."),
    ("X-cve", "error for the toolkit, else warning", "The version has published vulnerabilities."),
    ("X-unknown", "unknown", "The matrix does not list this version or GPU, or has only its dates."),
    ("X-unverified", "unknown", "The entry is not confirmed by the vendor's pages."),
    ("X-ranges-inherited", "info", "The patch release is newer than the data, and is judged by its line's ranges."),
    ("X-needs-newer-Y", "error", "Y is below the range that X supports. Change Y."),
    ("X-too-old-for-Y", "error", "Y is above the range that X supports. Change X."),
    ("Y-not-recommended-for-X", "warning", "Y is not among the versions recommended for X."),
    ("X-unsupported-hop", "error", "From `upgrade_path`: no supported hops lead there. A waiver permits a direct one."),
    ("cuda-needs-newer-driver", "error", "The driver does not run this major version of CUDA."),
    ("cuda-needs-forward-compat", "error", "This CUDA runs only with the forward-compatibility package."),
    ("cuda-minor-compat", "warning", "This CUDA runs only through minor-version compatibility."),
    ("cuda-ptx-needs-newer-driver", "error", "The same, and `cuda_ptx` is true."),
    ("cuda-too-new-for-gpu", "error", "This CUDA has dropped the GPU's generation."),
    ("driver-too-new-for-gpu", "error", "This driver branch has dropped the GPU's generation."),
    ("mig-unsupported-gpu", "warning", "`mig` is set for a GPU that has no MIG."),
    ("matrix-outdated", "warning", "The source of the data dates from long before `as_of`."),
    ("waiver-expired", "warning", "A waiver that would have applied has run out."),
    ("ID-undecided", "unknown if ID is an error, else info", "Finding ID holds for only some builds of the line."),
]


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """A Markdown table without the columns that are empty in every row."""
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
    used = [index for index in range(len(head)) if any(row[index] for row in cells)]
    if not used:
        return []
    return ["\n".join(f"| {' | '.join(row[i] for i in used)} |" for row in (head, ["---"] * len(head), *cells))]


def code(value: object) -> str:
    return "" if value is None else f"`{value}`"


def link(source: str) -> str:
    return f"[{source.split('/')[2]}]({source})"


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
        "Line": lambda line: line.version,
        "Notes": notes,
        "Released": lambda line: line.released,
        "Latest release": lambda line: line.latest,
        "End of life": lambda line: line.end_of_life and f"{line.end_of_life}{' (planned)' if line.planned else ''}",
        "Security floor": lambda line: line.floor,
        "Lowest build installed": lambda line: line.install_floor,
        "Native driver": lambda line: line.native_driver,
        "Needs forward compatibility below": lambda line: line.minor_driver,
        "Supports": lambda line: ranges(matrix, line.supports),
        "Recommends": lambda line: ranges(matrix, line.recommends),
        "Other dates": lambda line: "; ".join(f"{day}: {event}" for day, event in line.events),
        "Own source": lambda line: link(line.source) if line.source != component.source else "",
    }
    return table(list(columns), ([cell(line) for cell in columns.values()] for line in all_lines(component)))


def releases_table(matrix: Matrix, component: Component) -> list[str]:
    releases = [(line, release) for line in all_lines(component) for release in line.releases]
    bundled = list(dict.fromkeys(name for _, release in releases for name in release.bundles))
    rows = []
    for line, release in releases:
        own = {key: value for key, value in release.supports.items() if value != line.supports.get(key)}
        doubt = "ranges not read" if not release.reviewed else "" if release.from_chart else "chart not read"
        bundles = map(release.bundles.get, bundled)
        rows.append([release.version, release.released, release.native_driver, *bundles, ranges(matrix, own), doubt])
    return table(["Release", "Released", "Native driver", *map(code, bundled), "Differs from its line", "Notes"], rows)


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
        *table(["On reaching", "What changes"], changes),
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


def conditions(rule: Rule) -> str:
    parts = [f"{key} `{value}`" for key, value in rule.versions.items()]
    parts += [f"{key} {' or '.join(map(code, values))}" for key, values in rule.settings.items()]
    return ", ".join([*parts, *(f"no {key} given" for key in rule.absent)])


def findings_section(matrix: Matrix) -> list[str]:
    rules = (
        [
            code(rule.id),
            rule.severity,
            conditions(rule),
            rule.message.replace("{", "`{").replace("}", "}`"),
            link(rule.source),
        ]
        for rule in matrix.rules
    )
    return [
        "## Finding ids",
        "These come from the tables above. X and Y stand for stack keys, written with hyphens, as in\n"
        "`gpu-operator-needs-newer-containerd`. An unknown is a warning that also fails the `compatible` test.",
        *table(["Id", "Severity", "Meaning"], ([code(id), *rest] for id, *rest in COMPUTED)),
        "These are written out as rules.",
        *table(["Id", "Severity", "When", "Meaning", "Source"], rules),
    ]


def render() -> str:
    matrix = load_matrix()
    blocks = [
        "# Matrix tables",
        "`tools/matrix_tables.py` writes this page from `plugins/plugin_utils/matrix/data/`. [The matrix](matrix.md)\n"
        "explains the filters, the range syntax and how to change the data. [Finding ids](#finding-ids) come last.",
        *(block for component in matrix.components.values() for block in component_section(matrix, component)),
        *gpu_section(matrix),
        *findings_section(matrix),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
