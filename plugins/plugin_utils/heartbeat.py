"""A background process that repeats a call for as long as ansible-playbook runs, and makes a last one after."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import select
import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from ansible import constants
from ansible.utils.display import Display

_POLL_SECONDS = 0.5
_CALL_SECONDS = 45
_GO_ON, _STOP = 0, 3


class Heartbeat:
    """One per name and ansible-playbook process: a new one replaces the old."""

    def __init__(self, name: str) -> None:
        # Each task has a process of its own, so they reach the heartbeat through a file: it stops when that grows.
        self._switch = Path(constants.DEFAULT_LOCAL_TMP, f"heartbeat-{name}")

    def stop(self) -> None:
        with self._switch.open("ab") as switch:
            switch.write(b".")

    def start(self, interval: float, beat: Callable[[], bool], farewell: Callable[[], object]) -> None:
        """Call `beat` until it returns False; a call that raises or hangs is made again at the next beat."""
        self.stop()
        parent = multiprocessing.parent_process()
        playbook = _Watch(parent.pid if parent and parent.pid else os.getpid())
        # Kept open, because Ansible deletes its temporary folder when it ends.
        switch = os.open(self._switch, os.O_RDONLY)
        size = os.fstat(switch).st_size
        if child := os.fork():
            os.waitpid(child, 0)
            os.close(switch)
            playbook.close()
            return
        try:
            # A session of its own keeps it alive through Ctrl-C, which is when the farewell matters.
            os.setsid()
            if not os.fork():
                _detach(keep={switch, playbook.descriptor})
                _keep_beating(playbook, lambda: os.fstat(switch).st_size != size, interval, beat, farewell)
        finally:
            os._exit(0)


class _Watch:
    """Notices the end of a process: on Linux at once and whoever gets its ID next, elsewhere by asking."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        try:
            self.descriptor: int | None = os.pidfd_open(pid)
        except (AttributeError, OSError):
            self.descriptor = None

    def ends_within(self, seconds: float) -> bool:
        if self.descriptor is not None:
            # select() fails on the high descriptor numbers of a run with many forks.
            poll = select.poll()
            poll.register(self.descriptor, select.POLLIN)
            return bool(poll.poll(seconds * 1000))
        time.sleep(seconds)
        try:
            os.kill(self._pid, 0)
        except OSError:
            return True
        return False

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)


def _detach(keep: set[int | None]) -> None:
    """Let go of everything inherited, so that nobody who reads ansible-playbook's output waits for this process."""
    null = os.open(os.devnull, os.O_RDWR)
    # Redirected, not closed: objects that still know these numbers must not write to whatever gets them next.
    for descriptor in {int(name) for name in os.listdir("/dev/fd")} - keep - {null}:
        os.dup2(null, descriptor)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    # Messages would go through a queue whose lock ansible-playbook may have died holding.
    Display()._final_q = None


def _keep_beating(
    playbook: _Watch,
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
            _call_apart(farewell)
            return
        if time.monotonic() >= due:
            due = time.monotonic() + interval
            if _call_apart(beat) == _STOP:
                return


def _call_apart(call: Callable[[], object]) -> int:
    """Make the call in a process group of its own, so that a connection that hangs can be ended."""
    with tempfile.TemporaryDirectory(prefix="gpufleet-heartbeat-") as folder:
        child = os.fork()
        if not child:
            outcome = _GO_ON
            try:
                os.setpgid(0, 0)
                signal.signal(signal.SIGALRM, lambda *_: os.killpg(0, signal.SIGKILL))
                signal.alarm(_CALL_SECONDS)
                _move_local_tmp(folder)
                outcome = _STOP if call() is False else _GO_ON
            finally:
                os._exit(outcome)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _move_local_tmp(folder: str) -> None:
    """Ansible builds and stages modules in a folder that ends with ansible-playbook."""
    with contextlib.suppress(OSError):
        shutil.copytree(Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache"), Path(folder, "ansiballz_cache"))
    constants.DEFAULT_LOCAL_TMP = folder
