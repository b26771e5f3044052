"""Finds the task files of the hooks and has Ansible parse them, because a slip found later would cost a drain."""

from __future__ import annotations

from pathlib import Path

from ...module_utils.errors import RolloutError
from ..ansible.action import Action
from ..ansible.tasks import task_files
from ..holder import digest
from ..plan.approval import content_digest
from .context import Run


def hook_file(action: Action, key: str, name: str) -> str:
    folders = [Path.cwd(), Path(action.task_vars.get("inventory_dir") or ".")]
    file = next((path for folder in folders if (path := folder / Path(name).expanduser()).is_file()), None)
    if file is None:
        raise RolloutError(f"{key}: there is no file {name}.", "Give a path from the working or inventory folder.")
    return str(file.resolve())


def check_hook(run: Run, action: Action, key: str, file: str) -> str:
    """Parses a hook, once per run, and returns a digest of it and of the task files that it includes."""
    document = run.store.hook_digests[digest(file)]
    known = document.find()
    if known is None:
        try:
            known = content_digest(b"\0".join(path.read_bytes() for path in task_files(action, Path(file))))
        except RolloutError as error:
            raise RolloutError(f"{key}: {error.cause}", error.fix) from None
        document.write(known)
    return known
