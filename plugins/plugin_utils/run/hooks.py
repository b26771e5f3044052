"""Finds the task files of the hooks and has Ansible parse them, so that a mistake is found before a drain."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...module_utils.errors import RolloutError
from ..ansible.action import Action
from ..ansible.tasks import files_of_tasks
from ..holder import digest
from ..model.snapshot import SnapshotNode
from ..plan.approval import PLAN_AGAIN, content_digest
from ..settings import NodeSettings, read_settings
from ..settings.variables import PREFIX
from .context import Run
from .model import CheckedHook

# Of the clock that stamps files, in seconds.
_CLOCK_LAG = 2
HOOKS = ("rollout_before_drain", "rollout_after_drain", "rollout_before_release")


@dataclass(frozen=True)
class Hooks:
    """A node's hooks, by variable."""

    names: dict[str, list[str]]  # as the user gave them
    paths: dict[str, list[str]]
    checked: dict[str, list[CheckedHook]]

    def add_to(self, entry: SnapshotNode) -> None:
        if self.names:
            digests = {key: [hook["digest"] for hook in hooks] for key, hooks in self.checked.items()}
            gaps = [gap for hooks in self.checked.values() for hook in hooks for gap in hook["gaps"]]
            entry["hooks"] = {**entry.get("hooks", {}), **digests}
            entry["hook_files"] = {**entry.get("hook_files", {}), **self.names}
            entry["hook_gaps"] = list(dict.fromkeys([*entry.get("hook_gaps", ()), *gaps]))


def read_hooks(run: Run, action: Action, variables: Mapping[str, Any]) -> Hooks:
    settings = read_settings(NodeSettings, variables)
    names = {key: files for key in HOOKS if (files := list(getattr(settings, key.removeprefix(PREFIX))))}
    paths = {key: [hook_file(action, key, name) for name in given] for key, given in names.items()}
    return Hooks(names, paths, {key: [check_hook(run, action, key, file) for file in paths[key]] for key in paths})


def hook_file(action: Action, key: str, name: str) -> str:
    directories = [Path.cwd(), Path(action.task_vars.get("inventory_dir") or ".")]
    file = next((path for directory in directories if (path := directory / Path(name).expanduser()).is_file()), None)
    if file is None:
        raise RolloutError(
            f"{key}: there is no file {name}.",
            "Give a path that is absolute, or relative to the working directory or the inventory directory.",
        )
    return str(file.resolve())


def check_hook(run: Run, action: Action, key: str, file: str) -> CheckedHook:
    """Parses a hook, once per run, and takes a digest of it and of the files that it uses."""
    document = run.store.hook_digests[digest(file)]
    known = document.find()
    if known is None:
        try:
            files, gaps = files_of_tasks(action, Path(file))
            read_at, sums = time.time(), {str(path): _checksum(path) for path in files}
            # A role finds its files by their names. The hook itself, which comes first, may be moved.
            names = [path.name for path in files[1:]]
            whole = content_digest(json.dumps([names, list(sums.values())]).encode())
            known = CheckedHook(digest=whole, gaps=gaps, files=sums, read_at=read_at)
        except RolloutError as error:
            raise RolloutError(f"{key}: {error.cause}", error.fix) from None
        except OSError as error:
            raise RolloutError(f"{key}: {error.filename} cannot be read.", "Check its permissions.") from None
        document.write(known)
    return known


def require_approved_hooks(run: Run) -> None:
    """Raises if a file of an approved hook has changed during the run.

    A run may wait for days, and Ansible reads a hook and its scripts only when a node gets to them.
    """
    for hook in run.store.hook_digests.read_all().values() if run.settings.plan else ():
        for name, checksum in hook["files"].items():
            path = Path(name)
            if not path.is_file() or (_is_touched(path, hook["read_at"]) and _checksum(path) != checksum):
                raise RolloutError(
                    f"{name} has changed during the run, and a hook of the approved plan uses it.", PLAN_AGAIN
                )


def _is_touched(path: Path, since: float) -> bool:
    """Whether the file or a parent directory has changed. A renamed directory or a new link keeps old file times."""
    return any(item.stat().st_ctime >= since - _CLOCK_LAG for item in (path, *path.parents))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
