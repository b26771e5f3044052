"""A package, whatever its format."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

# Nodes share the machine's kernel.
KERNEL = os.uname().release
KERNEL_IN_NAMES = re.sub(r"[^a-z0-9.+-]", "-", KERNEL.lower())


@dataclass
class Link:
    target: str


Files = dict[str, str | bytes | Path | Link]


@dataclass
class Package:
    """Relations are written as for dpkg. `installed` runs after an install or upgrade, `removing` before a removal
    or upgrade, and `removed` after one."""

    name: str
    version: str
    depends: list[str] = field(default_factory=list)
    files: Files = field(default_factory=dict)
    provides: list[str] = field(default_factory=list)
    # Packages whose place this one takes.
    replaces: list[str] = field(default_factory=list)
    installed: str = ""
    removing: str = ""
    source: str = ""
    removed: str = ""
    is_32_bit: bool = False
    # dpkg only: the 32-bit package can be installed beside the 64-bit one.
    multiarch: bool = False
    # rpm only: earlier names of this package, and the files that `installed` makes.
    obsoletes: list[str] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)


def fake_binary(path: str, version: str = "") -> Files:
    """An executable that runs the guest package's program of the same name."""
    command = f"PACKAGE_VERSION={version} PYTHONPATH=/opt/lab exec /usr/bin/python3 -P -m guest {Path(path).name}"
    return {path: f'#!/bin/sh\n{command} "$@"\n'}


def systemctl(*commands: str) -> str:
    """Maintainer-script lines that reload systemd and then run commands, if it is running."""
    lines = "".join(f"systemctl {command} || true; " for command in ("daemon-reload", *commands))
    return f"if [ -d /run/systemd/system ]; then {lines}fi\n"


def write_files(root: Path, files: Files) -> None:
    for name, content in files.items():
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content.target)
        elif isinstance(content, Path):
            shutil.copy(content, path)
        else:
            data = content.encode() if isinstance(content, str) else content
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)
