"""The dispatcher's counterpart in ansible-playbook's own process, which runs the tasks and has the terminal."""

from __future__ import annotations

import os
import select
import sys
import termios
import time

from ...ansible.output import show
from ...report.words import printable
from ..context import Run
from ..outcomes import edit_outcome, outcome_of, set_phase
from ..store import Store
from .process import is_dispatcher_alive

_CHECK_SECONDS = 1


class Admission:
    def __init__(self) -> None:
        self._run = Run(Store())
        self._is_asking = False
        self._next_check = 0.0

    def take_admitted(self) -> list[str] | None:
        run = self._run
        self._check_dispatcher()
        self._listen()
        run.refresh()
        slots = run.state["slots"]
        if slots["admitted"] or slots["lines"] or slots["question"]:
            with run.edit() as state:
                slots = state["slots"].copy()
                state["slots"].update({"admitted": [], "lines": [], "question": None})
            for line in slots["lines"]:
                show([line])
            if slots["question"]:
                self._ask(slots["question"])
        return slots["admitted"] if slots["admitted"] or slots["open"] else None

    def note_end(self, host: str) -> None:
        """Frees the slot of a host whose tasks have ended without recording an outcome."""
        run = self._run
        with run.edit() as state:
            if host not in state["slots"]["active"]:
                return
            state["slots"]["active"].remove(host)
            if outcome_of(run, host)["status"] == "not_started":
                return
            with edit_outcome(run, host) as outcome:
                if outcome["status"] == "in_progress":
                    outcome["status"], outcome["note"] = (
                        "failed",
                        "The node's tasks ended before it was back in service.",
                    )
                set_phase(run, outcome, None)

    def _check_dispatcher(self) -> None:
        if time.monotonic() < self._next_check or not self._run.state["slots"]["open"]:
            return
        self._next_check = time.monotonic() + _CHECK_SECONDS
        if not is_dispatcher_alive(self._run):
            with self._run.edit() as state:
                if state["slots"]["open"]:
                    self._run.stop("The process that schedules the nodes was killed. Run the same command again.")
                state["slots"]["open"] = False

    def _ask(self, question: str) -> None:
        """Shows the question without blocking, since nodes of other classes may be in progress."""
        show([printable(question)])
        if _has_terminal():
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            self._is_asking = True
        else:
            self._answer("")

    def _listen(self) -> None:
        if self._is_asking and select.select([sys.stdin], [], [], 0)[0]:
            self._is_asking = False
            self._answer(os.read(sys.stdin.fileno(), 1024).decode(errors="replace"))

    def _answer(self, text: str) -> None:
        with self._run.edit() as state:
            state["slots"]["answer"] = text


def _has_terminal() -> bool:
    """Whether someone can type an answer. A process in the background would be stopped on reading."""
    # ansible-runner sets this for its jobs, and gives them a pseudo-terminal that nobody types on.
    if "AWX_ISOLATED_DATA_DIR" in os.environ:
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (AttributeError, OSError, ValueError):
        return False
