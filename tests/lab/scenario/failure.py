"""Says in a few lines why a scenario failed, from the files that its run left."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path

LOG = "molecule.log"
STEP = re.compile(r"^INFO\s+\[.* > (\w+)\] Executing")
_MOST_LINES, _WIDEST = 8, 600
_NOT_DONE = ("failed", "rolled_back", "deferred", "blocked", "unknown")


def playbook_runs(results: Path) -> list[Path]:
    """The directories that the callback has written, oldest first."""
    return sorted((path.parent for path in results.glob("*/tasks.json")), key=lambda run: int(run.name.split("-")[0]))


def last_lines(text: str, indent: str = "  ") -> Iterator[str]:
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    if len(lines) > _MOST_LINES:
        lines = [*lines[:2], "...", *lines[3 - _MOST_LINES :]]
    return (indent + line[:_WIDEST] + "..." * (len(line) > _WIDEST) for line in lines)


def _of_report(file: Path) -> Iterator[str]:
    report = json.loads(file.read_text())
    yield f"Verdict of {report['playbook']}: {report['verdict']['headline']}"
    for host, node in report["nodes"].items():
        if node["status"] in _NOT_DONE and node["note"] not in report["verdict"]["headline"]:
            yield from last_lines(f"{host} {node['status'].replace('_', ' ')}: {node['note']}")


def _of_run(run: Path, step: str) -> Iterator[str]:
    tasks, report = json.loads((run / "tasks.json").read_text()), run / "report.json"
    headline = json.loads(report.read_text())["verdict"]["headline"] if report.exists() else None
    for host, failure in tasks["failed"].items():
        # The collection's last task fails with the verdict. The task that went wrong is then in a node's note.
        if not headline or headline not in failure["reason"]:
            yield f'The task "{failure["task"]}" failed on {host}.'
            yield from last_lines(failure["reason"])
    if not tasks["failed"] and step == "idempotence":
        yield "A second run of converge.yml still changed something:"
        yield from last_lines("\n".join(tasks["changed"]))
    if headline:
        yield from _of_report(report)


def explain(results: Path) -> list[str]:
    log = (results / LOG).read_text(errors="replace")
    steps = [(match[1], number) for number, line in enumerate(log.splitlines()) if (match := STEP.match(line))]
    step, start = steps[-1] if steps else ("", -1)
    opening = f"The step {step} failed." if step else "Molecule could not start."
    rest = "\n".join(log.splitlines()[start + 1 :])
    # A playbook that cannot be loaded has no recap, and leaves no record.
    if "PLAY RECAP" in rest and (runs := playbook_runs(results)) and (lines := list(_of_run(runs[-1], step))):
        return [opening, *lines]
    error = re.search(r"^\W*(\[ERROR\]|CRITICAL|ERROR).*?(?=\n\W*(CRITICAL|ERROR|INFO)|\Z)", rest, re.M | re.S)
    return [opening, *last_lines(error[0] if error else rest)]
