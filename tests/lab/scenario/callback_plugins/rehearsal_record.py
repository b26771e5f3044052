"""An Ansible callback that keeps each playbook's failures and reports, before a later step overwrites them."""

from __future__ import annotations

import json
import os
import shutil
import time
from pathlib import Path
from typing import Any

from ansible.plugins.callback import CallbackBase


def _reason(result: dict[str, Any]) -> str:
    """What a failed task said. Of a loop, that is what its failed items said."""
    if items := [item for item in result.get("results", ()) if isinstance(item, dict) and item.get("failed")]:
        return "\n".join(f"{item.get('item', 'An item')}: {_reason(item)}" for item in items)
    parts = (result.get(key) for key in ("censored", "msg", "assertion", "stdout", "stderr"))
    return "\n".join(str(part).strip() for part in parts if part)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "rehearsal_record"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        # Taken out of the environment, so that a playbook which a task starts is not recorded as a step.
        self._results = os.environ.pop("REHEARSAL_RESULTS", "")
        self.disabled = not self._results
        self._playbook = ""
        self._started = time.time()
        self._failures: dict[str, dict[str, str]] = {}
        self._changed: list[str] = []

    def v2_playbook_on_start(self, playbook: Any) -> None:
        self._playbook = Path(playbook._file_name).stem

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not ignore_errors:
            self._failures[result.host.name] = {"task": result.task_name, "reason": _reason(result.result)}

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.v2_runner_on_failed(result)

    def v2_runner_on_ok(self, result: Any) -> None:
        if result.is_changed():
            self._changed.append(f"{result.host.name}: {result.task_name}")

    def v2_playbook_on_stats(self, stats: Any) -> None:
        directory = Path(self._results, f"{len(list(Path(self._results).glob('[0-9]*'))) + 1}-{self._playbook}")
        directory.mkdir()
        report = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "report/report.json")
        if report.exists() and report.stat().st_mtime >= self._started:
            shutil.copytree(report.parent, directory, dirs_exist_ok=True)
        # A failure that was rescued does not count.
        failures = {
            host: item for host, item in self._failures.items() if stats.failures.get(host) or stats.dark.get(host)
        }
        (directory / "tasks.json").write_text(json.dumps({"failed": failures, "changed": self._changed}, indent=1))
