"""A background process that repeats a call for as long as ansible-playbook runs, and makes a last one after."""

from __future__ import annotations

import os
import signal
import tempfile
import time
from collections.abc import Callable

from .ansible.process import Playbook, local_tmp, move_local_tmp, spawn

_POLL_SECONDS = 0.5
_CALL_SECONDS = 45
_GO_ON, _STOP = 0, 3


class Heartbeat:
    """One per name and ansible-playbook process: a new one replaces the old."""

    def __init__(self, name: str) -> None:
        # Each task runs in its own process, so the stop signal is a file: the heartbeat stops when the file grows.
        self._switch = local_tmp() / f"heartbeat-{name}"

    def stop(self) -> None:
        with self._switch.open("ab") as switch:
            switch.write(b".")

    def start(self, interval: float, beat: Callable[[], bool], farewell: Callable[[], object]) -> None:
        """Call `beat` until it returns False; a call that raises or hangs is made again at the next beat."""
        self.stop()
        # Kept open, because Ansible deletes its temporary directory when it ends.
        switch = os.open(self._switch, os.O_RDONLY)
        size = os.fstat(switch).st_size

        def stopped() -> bool:
            return os.fstat(switch).st_size != size

        spawn(lambda playbook: _keep_beating(playbook, stopped, interval, beat, farewell), switch)


def _keep_beating(
    playbook: Playbook,
    stopped: Callable[[], bool],
    interval: float,
    beat: Callable[[], bool],
    farewell: Callable[[], object],
) -> None:
    due = time.monotonic() + interval
    while True:
        ended = playbook.ends_within(_POLL_SECONDS)
        if stopped():
            return
        if ended:
            _call_in_child(farewell)
            return
        if time.monotonic() >= due:
            due = time.monotonic() + interval
            if _call_in_child(beat) == _STOP:
                return


def _call_in_child(call: Callable[[], object]) -> int:
    """Make the call in a process group of its own, so that a connection that hangs can be ended."""
    with tempfile.TemporaryDirectory(prefix="gpufleet-heartbeat-") as directory:
        child = os.fork()
        if not child:
            outcome = _GO_ON
            try:
                os.setpgid(0, 0)
                signal.signal(signal.SIGALRM, lambda *_: os.killpg(0, signal.SIGKILL))
                signal.alarm(_CALL_SECONDS)
                move_local_tmp(directory)
                outcome = _STOP if call() is False else _GO_ON
            finally:
                os._exit(outcome)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
