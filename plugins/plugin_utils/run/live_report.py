"""Keeps the reports of a run true while it is under way, and after it has been killed.

A background process outlives ansible-playbook and marks the reports as interrupted. In a container it is killed too,
so each report of a live run also says by when it will have been replaced.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from ...module_utils.cluster.clock import timestamp
from ...module_utils.phrases import some
from ..ansible.action import Action
from ..heartbeat import Heartbeat
from ..model.report import Report
from ..report import write_metrics, write_reports
from ..report.progress import Progress
from ..report.verdict import verdict
from .context import Run, now
from .reports import current_report
from .store import Store

_BEAT_SECONDS = 30
# While nodes roll, the dispatcher writes every minute, and adds its estimate.
_REWRITE_SECONDS = 90
_STALE_AFTER = timedelta(minutes=5)
_NAMED_NODES = 10


def keep_reports(run: Run, action: Action) -> dict[str, Any]:
    """Starts the background process."""
    if not run.state["dry_run"]:
        Heartbeat("reports").start(_BEAT_SECONDS, lambda: refresh_reports(run.store), lambda: mark_interrupted(run))
    return {}


@contextlib.contextmanager
def last_reports(run: Run) -> Iterator[None]:
    """For writing the reports of a run that ends by itself. Nothing replaces those."""
    with _writing(run.store):
        yield
        Heartbeat("reports").stop()
        # A full disk must not hide the verdict.
        with contextlib.suppress(OSError):
            _lock_of(run.store).write_text("ended")


def write_progress(run: Run, progress: Progress | None = None) -> None:
    """Writes the reports of a live run, at its start and as nodes move."""
    with _writing(run.store) as is_live:
        report = current_report(run)
        # After Ctrl-C, Ansible removes the store file by file.
        if not is_live or (progress and not run.store.report.exists()):
            return
        stale_after = now() + _STALE_AFTER
        report["stale_after"] = timestamp(stale_after)
        report["error"] = (
            f"The run is under way, or was interrupted if this report is still here after "
            f"{stale_after:%Y-%m-%d %H:%M:%S} UTC. {_nodes_out(report)}"
        )
        _write(run, report, progress)
        _lock_of(run.store).touch()


def refresh_reports(store: Store) -> bool:
    """Writes the reports again if nothing else has lately, as in a long download or a wait for a window."""
    if time.time() - _lock_of(store).stat().st_mtime >= _REWRITE_SECONDS:
        write_progress(Run(store))
    return True


def mark_interrupted(run: Run) -> None:
    """Ends the reports of a run whose ansible-playbook is gone, and removes its store, which may hold credentials."""
    with _writing(run.store):
        try:
            report: Report = json.loads(Path(run.settings.report_dir, "report.json").expanduser().read_bytes())
            # A later run may have written its own reports there.
            if report["created"] != run.state["started"] or not report.pop("stale_after", None):
                return
            cause = None
            # The store is newer than the last report, but after Ctrl-C Ansible has removed it.
            if run.store.report.exists():
                run.refresh()
                report, cause = current_report(run), run.state["error"]
            parts = ("The run was interrupted.", _nodes_out(report), cause or "Run the same command again.")
            report["error"] = " ".join(parts)
            _write(run, report)
        finally:
            run.store.clear()


def _nodes_out(report: Report) -> str:
    """Names the nodes that the run has taken out of service and not put back."""
    labels = {"waiting": "Cordoned and unchanged", "failed": "Failed and out of service"}
    groups: dict[str, list[str]] = {}
    for host, node in report["nodes"].items():
        phase = next((item["name"] for item in node.get("phases", ()) if item["end"] is None), None)
        if phase or node["status"] == "in_progress":
            groups.setdefault(labels.get(phase or "", "Possibly cordoned or half changed"), []).append(host)
    named = (f"{label}: {some(groups[label], _NAMED_NODES)}." for label in sorted(groups, reverse=True))
    return " ".join(named) or "No node is in progress."


def _write(run: Run, report: Report, progress: Progress | None = None) -> None:
    report["verdict"] = verdict(report, run.settings.fail_on)
    write_reports(report, run.settings.report_dir)
    write_metrics(report, run.settings.report_dir, running="stale_after" in report, progress=progress)


@contextlib.contextmanager
def _writing(store: Store) -> Iterator[bool]:
    """Lets one process at a time write the reports. Gives whether the run is still live."""
    with contextlib.ExitStack() as stack:
        is_live = False
        with contextlib.suppress(FileNotFoundError):
            fcntl.flock(stack.enter_context(_lock_of(store).open("a")), fcntl.LOCK_EX)
            is_live = store.state.exists() and not _lock_of(store).read_text()
        yield is_live


def _lock_of(store: Store) -> Path:
    """The lock file of the reports. Its mtime is that of the last write, and it is empty until the run has ended."""
    return store.directory / "reports-lock"
