"""The node's hardware and faults, which outlast a reboot, and its kernel's state, which does not."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path
from typing import Any

MACHINE = Path("/opt/lab/machine")
RUN = Path("/run/lab")
KERNEL = os.uname().release

State = dict[str, Any]


def parser() -> argparse.ArgumentParser:
    """A parser that refuses what it does not know, as the real programs do."""
    return argparse.ArgumentParser(allow_abbrev=False)


def package_version() -> str:
    """The version of the package that the running fake came in."""
    return os.environ["PACKAGE_VERSION"]


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def fault(name: str) -> str | None:
    """The value of a fault that is switched on, else None."""
    path = MACHINE / "faults" / name
    return path.read_text() if path.exists() else None


def hardware() -> State:
    return dict(json.loads((MACHINE / "hardware.json").read_text()))


def state() -> State:
    return dict(json.loads((RUN / "kernel.json").read_text()))


def write(path: Path, content: str | bytes) -> None:
    """Replace a file in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.replace(path)


def library_directory() -> Path:
    return Path("/usr/lib64" if Path("/etc/redhat-release").exists() else "/usr/lib/x86_64-linux-gnu")
