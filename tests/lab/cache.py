"""Build results that all labs share, kept outside the checkout."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from . import network

ROOT = Path(os.environ.get("LAB_CACHE", "/var/cache/gpufleet-lab"))


def _digest(inputs: tuple[object, ...]) -> str:
    digest = hashlib.sha256()
    for item in inputs:
        if not isinstance(item, Path):
            digest.update(repr(item).encode())
        elif item.is_relative_to(ROOT):
            # The name of a cache entry already stands for its content.
            digest.update(str(item.relative_to(ROOT)).encode())
        else:
            for file in sorted(item.rglob("*")) if item.is_dir() else [item]:
                if file.is_file() and "__pycache__" not in file.parts:
                    digest.update(str(file.relative_to(item.parent)).encode() + b"\0" + file.read_bytes())
    return digest.hexdigest()[:12]


@contextmanager
def building(name: str) -> Iterator[None]:
    """Be the only builder of name, with the machine's own network and a umask that nodes can live with."""
    # The cache holds keys, and images with setuid programs.
    ROOT.mkdir(0o700, parents=True, exist_ok=True)
    with open(ROOT / f".{name}.lock", "w") as lock, network.outside():
        fcntl.flock(lock, fcntl.LOCK_EX)
        umask = os.umask(0o022)
        try:
            yield
        finally:
            os.umask(umask)


def entry(name: str, build: Callable[[Path], object], *inputs: object) -> Path:
    """Return the directory that build fills, once for these inputs. A path stands for the content below it."""
    directory = ROOT / f"{name}-{_digest(inputs)}"
    done = ROOT / f".{directory.name}.done"
    if not (done.exists() and directory.exists()):
        with building(directory.name):
            if not (done.exists() and directory.exists()):
                print(f"lab: building {name}", file=sys.stderr, flush=True)
                done.unlink(missing_ok=True)
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                build(directory)
                done.touch()
    return directory
