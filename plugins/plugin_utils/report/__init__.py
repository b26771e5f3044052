"""Writes a report in every format."""

from __future__ import annotations

from pathlib import Path

from ...module_utils.errors import RolloutError
from ..model.documents import to_json, write_bytes
from ..model.report import Report
from .inventory import gpus_csv
from .markdown import report_md
from .metrics import rollout_prom
from .page import report_html
from .progress import Progress
from .terminal import plan_lines, summary_lines

__all__ = ["plan_lines", "summary_lines", "write_file", "write_metrics", "write_reports"]


def write_file(directory: str, name: str, text: str, unless: str | None = None) -> Path:
    """Writes one file of the report directory, except if the path `unless` is that file or that directory."""
    path = Path(directory).expanduser().resolve() / name
    if unless and Path(unless).expanduser().resolve() in (path, path.parent):
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, text.encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise RolloutError(f"{path} cannot be written: {error.strerror}.", "Set rollout_report_dir.") from None
    return path


def write_reports(report: Report, directory: str) -> Path:
    """Writes the report in every format, and returns the path of report.html."""
    write_file(directory, "report.json", to_json(report))
    write_file(directory, "report.md", report_md(report))
    if report["nodes"]:
        write_file(directory, "gpus.csv", gpus_csv(report))
    return write_file(directory, "report.html", report_html(report))


def write_metrics(report: Report, directory: str, running: bool, progress: Progress | None = None) -> None:
    write_file(directory, "rollout.prom", rollout_prom(report, running, progress))
