"""Walks a directory of manifests."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from ....module_utils.errors import RolloutError
from .kustomize import KUSTOMIZATION_NAMES
from .skipped import Reason, Skipped
from .templates import has_template_suffix

_SUFFIXES = (".yaml", ".yml", ".json")


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    if pattern and pattern[0] == "**":
        return any(_matches(pattern[1:], parts[start:]) for start in range(len(parts) + 1))
    if not (pattern and parts):
        return not (pattern or parts)
    return fnmatchcase(parts[0], pattern[0]) and _matches(pattern[1:], parts[1:])


def _holds_libraries(directory: Path) -> bool:
    """Whether it holds npm or Go dependencies, whose test data would be mistaken for manifests."""
    return directory.name == "node_modules" or (
        directory.name == "vendor" and os.path.exists(directory / "modules.txt")
    )


class Files:
    def __init__(self, exclude: Sequence[str], skipped: Skipped, unreadable: dict[str, RolloutError]) -> None:
        # Commas make a list of `-e key=a,b`, as they do for any module's option.
        patterns = (pattern.strip().rstrip("/") for entry in exclude for pattern in entry.split(","))
        # As in .gitignore, a pattern without a slash matches at any depth.
        self._patterns = [PurePosixPath(each if "/" in each else f"**/{each}").parts for each in patterns if each]
        self._skipped = skipped
        self._unreadable = unreadable
        self._visited: set[str] = set()

    def _is_excluded(self, root: Path, path: Path) -> bool:
        """A pattern may start inside the directory, or repeat the directory's own path."""
        inside = path.relative_to(root).parts
        whole = (path.parts, path.absolute().parts, ("/", *inside))
        return any(
            _matches(pattern, inside) or (pattern[:1] != ("**",) and any(_matches(pattern, each) for each in whole))
            for pattern in self._patterns
        )

    def _is_new(self, path: Path) -> bool:
        """Links may lead to the same place twice, or in a circle."""
        real = os.path.realpath(path)
        is_new = real not in self._visited
        self._visited.add(real)
        return is_new

    def under(self, root: Path) -> Iterator[Path]:
        def cannot_list(error: OSError) -> None:
            refusal = RolloutError(f"{error.filename} cannot be read: {error.strerror}.", "Check its permissions.")
            if Path(error.filename) == root:
                raise refusal
            self._unreadable[os.path.relpath(error.filename, root)] = refusal

        self._is_new(root)
        for directory, directories, files in os.walk(root, onerror=cannot_list, followlinks=True):
            for names in (directories, files):
                names[:] = sorted(n for n in names if n[0] != "." and not self._is_excluded(root, Path(directory, n)))
            if "templates" in directories and os.path.exists(Path(directory, "Chart.yaml")):
                directories.remove("templates")
                self._skipped.add(Reason.CHART, str(Path(directory, "templates").relative_to(root)))
            directories[:] = [
                n for n in directories if not _holds_libraries(Path(directory, n)) and self._is_new(Path(directory, n))
            ]
            for name in files:
                path = Path(directory, name)
                if not (name.lower().endswith(_SUFFIXES) or name in KUSTOMIZATION_NAMES or has_template_suffix(name)):
                    continue
                # Unlike Path's methods, these do not raise in a directory that cannot be entered.
                is_there = os.path.exists(path)
                if not is_there and os.path.islink(path):
                    self._skipped.add(Reason.DEAD_LINK, str(path.relative_to(root)))
                elif (os.path.isfile(path) or not is_there) and self._is_new(path):
                    yield path
