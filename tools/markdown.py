"""The pieces of Markdown that the generated pages share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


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
