"""Background processes that go on after the task that started them, and keep the use of its connection."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import select
import shutil
import signal
import time
from collections.abc import Callable
from pathlib import Path

from ansible import constants
from ansible.utils.display import Display


def local_tmp() -> Path:
    """Ansible's private temporary directory, which each ansible-playbook process creates and removes on exit."""
    return Path(constants.DEFAULT_LOCAL_TMP)


def move_local_tmp(directory: str) -> None:
    """Lets this process build and run modules after ansible-playbook has ended."""
    with contextlib.suppress(OSError):
        shutil.copytree(local_tmp() / "ansiballz_cache", Path(directory, "ansiballz_cache"))
    constants.DEFAULT_LOCAL_TMP = directory


def playbook_pid() -> int:
    parent = multiprocessing.parent_process()
    return parent.pid if parent and parent.pid else os.getpid()


class Playbook:
    """Detects the end of ansible-playbook: on Linux through a pidfd, which is safe from pid reuse, else by polling."""

    def __init__(self) -> None:
        self._pid = playbook_pid()
        try:
            self.descriptor: int | None = os.pidfd_open(self._pid)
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


def spawn(work: Callable[[Playbook], None], descriptor: int) -> None:
    """Does `work` in a process of its own, which takes `descriptor` over."""
    playbook = Playbook()
    keep = {number for number in (descriptor, playbook.descriptor) if number is not None}
    if child := os.fork():
        os.waitpid(child, 0)
        for number in keep:
            os.close(number)
        return
    try:
        # A session of its own keeps it alive through Ctrl-C, so that it can clean up.
        os.setsid()
        if not os.fork():
            _detach(keep)
            work(playbook)
    finally:
        os._exit(0)


def _detach(keep: set[int]) -> None:
    """Redirects the inherited descriptors, so that no reader of ansible-playbook's output waits for this process."""
    null = os.open(os.devnull, os.O_RDWR)
    # Redirected, not closed: objects that still know these numbers must not write to whatever gets them next.
    for descriptor in {int(name) for name in os.listdir("/dev/fd")} - keep - {null}:
        os.dup2(null, descriptor)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    # Messages would go through a queue whose lock ansible-playbook may have died holding.
    Display()._final_q = None
