"""The lab's one error, and the way it runs the programs that may raise it."""

from __future__ import annotations

import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class LabError(Exception):
    """The lab could not do what was asked. The message says why."""


def call(*argv: str | Path, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
    """Run a program and capture its output, which a failure quotes."""
    words = [str(word) for word in argv]
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False, **options)
    if check and result.returncode:
        output = (result.stdout[-6000:] + result.stderr[-6000:]).strip()
        raise LabError(f"{shlex.join(words)[-600:]} exited with {result.returncode}:\n{output}")
    return result


def wait_for(what: str, probe: Callable[[], T], timeout: float = 180, interval: float = 0.3) -> T:
    """Return the first true answer of probe."""
    deadline = time.monotonic() + timeout
    while not (answer := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"Waited {timeout:.0f} s for {what}.")
        time.sleep(interval)
    return answer
