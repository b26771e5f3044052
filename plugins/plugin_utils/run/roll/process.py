"""The dispatcher's process: it takes turns until the roll is over, and keeps the reports current."""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
import time
from pathlib import Path
from typing import Any

from ....module_utils.errors import RolloutError
from ...ansible.action import Action
from ...ansible.process import Playbook, spawn
from ...report.progress import progress_lines
from ..context import Run, now
from ..live_report import write_progress
from ..step import stopping_on_error
from .cluster import Cluster
from .dispatcher import Dispatcher

_POLL_SECONDS = 0.05
# Between readings of the cluster, unless a slot is freed: while something is awaited, and while all is going well.
_ALERT_SECONDS, _CALM_SECONDS = 4, 10
_SUMMARY_SECONDS = 60
# Writing the reports of a large fleet may take up this share of the time.
_WRITING_SHARE = 0.05


def start_dispatcher(run: Run, action: Action) -> dict[str, Any]:
    roll = run.store.roll.read()
    dispatcher = Dispatcher(run, roll, Cluster(run, action, roll) if run.settings.cluster else None)
    alive = os.open(_lock_file(run), os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.flock(alive, fcntl.LOCK_EX)
    with run.edit() as state:
        state["slots"]["open"] = True

    def dispatch(playbook: Playbook) -> None:
        # The kubernetes library puts a kubeconfig's keys into files, which only an ordinary exit would remove.
        tempfile.tempdir = str(run.store.directory)
        with stopping_on_error(run, action):
            _Loop(run, dispatcher, playbook).run()
        with run.edit() as state:
            state["slots"]["open"] = False

    spawn(dispatch, alive)
    return {}


def is_dispatcher_alive(run: Run) -> bool:
    with _lock_file(run).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _lock_file(run: Run) -> Path:
    """The file that the dispatcher keeps locked for as long as it lives."""
    return run.store.directory / "dispatcher"


class _Loop:
    def __init__(self, run: Run, dispatcher: Dispatcher, playbook: Playbook) -> None:
        self._run, self._dispatcher, self._playbook, self._ledger = run, dispatcher, playbook, dispatcher.ledger
        self._next_summary = time.monotonic() + _SUMMARY_SECONDS
        self._next_write, self._written = 0.0, -1

    def run(self) -> None:
        while True:
            self._dispatcher.turn()
            if self._dispatcher.is_finished:
                break
            if not self._rest():
                return
        with contextlib.suppress(RolloutError):
            self._dispatcher.publish_last_progress()

    def _rest(self) -> bool:
        """Sleeps until the next turn is due. Returns False if ansible-playbook has ended."""
        ledger = self._ledger
        is_alert = ledger.pending and (ledger.waiting or ledger.hold or not ledger.active)
        is_alert = is_alert and not ledger.is_between_windows
        pause = 0 if ledger.needs_reading else _ALERT_SECONDS if is_alert else _CALM_SECONDS
        left, answer = self._run.seconds_left(), self._run.state["slots"]["answer"]
        due = time.monotonic() + (min(pause, left) if left and left > 0 else pause)
        while not self._playbook.ends_within(_POLL_SECONDS):
            self._run.refresh()
            slots = self._run.state["slots"]
            has_news = len(slots["active"]) < len(ledger.active) or slots["answer"] != answer
            self._summarise()
            self._write()
            if has_news or time.monotonic() >= due:
                return True
        return False

    def _summarise(self) -> None:
        if time.monotonic() >= self._next_summary:
            self._next_summary = time.monotonic() + _SUMMARY_SECONDS
            if self._ledger.active or not self._ledger.is_between_windows:
                self._ledger.say(*progress_lines(self._ledger.progress(), now(), limit=5))
            self._ledger.revision += 1

    def _write(self) -> None:
        began = time.monotonic()
        if self._ledger.revision != self._written and began >= self._next_write:
            self._written = self._ledger.revision
            # A directory that cannot be written is reported at the end, and is no reason to leave nodes undone.
            with contextlib.suppress(RolloutError):
                write_progress(self._run, self._ledger.progress())
            self._next_write = began + (time.monotonic() - began) / _WRITING_SHARE
