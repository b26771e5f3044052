"""Task files, as Ansible's own loader reads them. It has no public interface for that."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.splitter import split_args
from ansible.playbook.block import Block
from ansible.playbook.helpers import load_list_of_blocks
from ansible.playbook.play import Play
from ansible.playbook.role_include import IncludeRole
from ansible.playbook.task_include import TaskInclude
from ansible.plugins.loader import action_loader, module_loader

from ...module_utils.errors import RolloutError
from .action import Action

_MAX_DEPTH = 20
_ROLE_PARTS = ("tasks", "handlers", "defaults", "vars", "meta", "files", "templates")
_ROLE_CODE = ("library", "module_utils", "*_plugins")
_JINJA_INCLUDE = re.compile(rb"\{%[-+]?\s*(include|import|from|extends)\s")
# By module: where Ansible looks for its input, and the arguments that name it.
_SOURCES = {
    "script": ("files", ("cmd", "_raw_params")),
    "template": ("templates", ("src",)),
    "include_vars": ("vars", ("file", "dir", "_raw_params")),
    **dict.fromkeys(("copy", "unarchive", "assemble"), ("files", ("src",))),
}
_ONCE = "Move the task to a play of your own, before or after the import of gpufleet.rollout's playbook."
_FAIL = "Let the task fail: rollout_max_failures decides whether the run goes on."
# Each node runs a hook by itself and at its own time. These need all hosts at one task together, or end a host's tasks.
_REPLACEMENTS = {
    "pause": "Wait with ansible.builtin.wait_for and its timeout, or ask with rollout_confirm.",
    "run_once": _ONCE,
    "throttle": "Limit the nodes with rollout_max_unavailable, or run the command under flock on a delegated host.",
    "any_errors_fatal": _FAIL,
    "meta: end_play": _FAIL,
    "meta: end_batch": _FAIL,
    "meta: end_host": "Put the remaining tasks in a block with `when`, or let a task fail.",
    "meta: clear_host_errors": "Use ignore_errors, or a block with a rescue.",
    "meta: refresh_inventory": _ONCE,
}


def files_of_tasks(action: Action, file: Path) -> tuple[list[Path], list[str]]:
    """`file` and the controller's files that its tasks use, and those that they name only by a template.

    Whatever Ansible would refuse on including them is an error.
    """
    loader = _Loader(action)
    return list(dict.fromkeys(loader.files_of(file))), list(dict.fromkeys(loader.gaps))


def runs_once_for_all(task: Any) -> bool:
    """Whether the task's action runs once for all hosts, as `pause` and `add_host` do."""
    plugin = action_loader.get(task.action, class_only=True, collection_list=task.collections)
    return bool(getattr(plugin, "BYPASS_HOST_LOOP", False))


class _Loader:
    def __init__(self, action: Action) -> None:
        self._tools = {"loader": action._loader, "variable_manager": action._task.get_variable_manager()}
        # Loading a role adds it to its play, so a throwaway play is used.
        play = {"hosts": "all", "any_errors_fatal": False, "collections": action._task.collections or None}
        self._play = Play.load(play, **self._tools)
        self._roles: set[str] = set()
        self.gaps: list[str] = []

    def files_of(self, file: Path) -> Iterator[Path]:
        with _loading(file):
            blocks = load_list_of_blocks([{"include_tasks": str(file)}], self._play, **self._tools)
        yield from self._walk(blocks, file, ())

    def _walk(self, items: Iterable[Any], file: Path, within: tuple[object, ...]) -> Iterator[Path]:
        if len(within) > _MAX_DEPTH:
            raise RolloutError(f"{file} is included more than {_MAX_DEPTH} files deep.", "Flatten the includes.")
        for item in items:
            if isinstance(item, Block):
                yield from self._walk([*item.block, *item.rescue, *item.always], file, within)
                continue
            source = Path(item.get_path().rpartition(":")[0])
            source = source if source.is_file() else file
            yield source
            _require_independence(item, source)
            if item._role and item._role._role_path not in self._roles:
                self._roles.add(item._role._role_path)
                yield from _files_of_role(Path(item._role._role_path))
            if not isinstance(item, TaskInclude):
                _require_module(item, source)
                yield from self._sources(item, source)
            # Roles choose their files by platform, and those for another may need collections that are not here.
            elif not (item._role and item.when):
                follow = self._role if isinstance(item, IncludeRole) else self._include
                yield from follow(item, source, within)
            elif outside := self._leaves_role(item, source):
                self.gaps.append(f"{outside} in {source.name}")

    def _leaves_role(self, task: Any, source: Path) -> str | None:
        if isinstance(task, IncludeRole):
            return f"the role {task._role_name}"
        name = str(task.args["_raw_params"])
        return name if name.startswith("/") or ".." in Path(name).parts else None

    def _include(self, task: Any, source: Path, within: tuple[object, ...]) -> Iterator[Path]:
        name = task.args["_raw_params"]
        if _is_template(name):
            self._note_gap(task, source, name)
            return
        file = self._find(task, source, name)
        if file is None:
            raise RolloutError(f"{source} includes {name}, and there is no such file.", "Correct the name.")
        if file in within:
            return
        yield file
        with _loading(file):
            tasks = self._tools["loader"].load_from_file(str(file), trusted_as_template=True)
            if not isinstance(tasks, list) and (tasks is not None or not within):
                raise RolloutError(f"{file} is not a list of tasks.", "Write it like a role's tasks/main.yml.")
            blocks = load_list_of_blocks(tasks, self._play, task.build_parent_block(), task._role, **self._tools)
        yield from self._walk(blocks, file, (*within, file))

    def _role(self, task: Any, source: Path, within: tuple[object, ...]) -> Iterator[Path]:
        entry = (task._role_name, *task._from_files.values())
        if any(map(_is_template, entry)):
            self._note_gap(task, source, f"the role {' '.join(map(str, entry))}")
        if any(map(_is_template, entry)) or entry in within:
            return
        with _loading(source):
            blocks, _handlers = task.get_block_list(self._play, **self._tools)
        yield from self._walk(blocks, source, (*within, entry))

    def _sources(self, task: Any, source: Path) -> Iterator[Path]:
        """The script, template, variables or files that the task takes from the controller."""
        module = _short_name(task)
        directory, keys = _SOURCES.get(module, ("", ()))
        given = next((str(task.args[key]) for key in keys if task.args.get(key)), None)
        if given is None or _is_set(task.args.get("remote_src", module == "assemble")):
            return
        # The rest of a script's line is its arguments, which may hold secrets.
        name = split_args(given)[0].strip("'\"") if module == "script" else given
        if _is_template(name):
            self._note_gap(task, source, name)
        # One that is not there may be made by an earlier task. If it turns up later, the digest changes.
        elif path := self._find(task, source, name, directory):
            yield from _within(path)
            if module == "template" and path.is_file() and _JINJA_INCLUDE.search(path.read_bytes()):
                self._note_gap(task, source, f"what {name} includes")

    def _note_gap(self, task: Any, source: Path, name: str) -> None:
        # All the files of a role are covered, whichever it chooses.
        if not task._role:
            self.gaps.append(f"{name} in {source.name}")

    def _find(self, task: Any, source: Path, name: str, directory: str = "tasks") -> Path | None:
        """Looks for a file in the task's role, then beside the task's own file."""
        bases = [*([task._role._role_path] if task._role else []), str(source.parent)]
        paths = (Path(self._tools["loader"].path_dwim_relative(base, directory, name)) for base in bases)
        return next(
            (path.resolve() for path in paths if path.is_file() or (directory != "tasks" and path.is_dir())), None
        )


def _files_of_role(role: Path) -> list[Path]:
    directories = (directory for part in (*_ROLE_PARTS, *_ROLE_CODE) for directory in sorted(role.glob(part)))
    return [path for directory in directories for path in _within(directory)]


def _within(path: Path) -> list[Path]:
    """A file, or the files of a directory."""
    return sorted(item for item in (path, *path.rglob("*")) if item.is_file() and "__pycache__" not in item.parts)


def _short_name(task: Any) -> str:
    return str(task.action).removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


def _require_independence(task: Any, source: Path) -> None:
    used = [keyword for keyword in ("run_once", "throttle", "any_errors_fatal") if _is_set(getattr(task, keyword))]
    action = _short_name(task)
    if action == "meta" and (meta := f"meta: {task.args.get('_raw_params')}") in _REPLACEMENTS:
        used.insert(0, meta)
    elif not _is_template(action) and runs_once_for_all(task):
        used.insert(0, action)
    if used:
        raise RolloutError(
            f"{source} uses {used[0]}, which cannot work in a hook, because each node runs its hooks at a different "
            "time.",
            _REPLACEMENTS.get(used[0], _ONCE),
        )


def _is_set(value: object) -> bool:
    return str(value).lower() not in ("none", "false", "no", "0")


def _require_module(task: Any, source: Path) -> None:
    """Raises if the task's module does not exist.

    Ansible itself looks for the module of `action:` and `local_action:` only when the task runs.
    """
    loaders = (module_loader, action_loader)
    if not _is_template(task.action) and not any(item.has_plugin(task.action, task.collections) for item in loaders):
        raise RolloutError(
            f"{source} uses the module {task.action}, which Ansible cannot find.",
            "Correct the name, or install the collection that it needs.",
        )


def _is_template(name: object) -> bool:
    """Whether the name is a Jinja2 template, whose value is known only when the task runs."""
    return "{" in str(name)


@contextmanager
def _loading(file: Path) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise RolloutError(f"{file} imports itself.", "Use include_tasks with a condition.") from None
    except AnsibleError as error:
        # Ansible ends these two messages with the tasks or their arguments, which may hold secrets.
        cause = re.sub(r"The ds .*", "A task is not a dictionary", error.message, flags=re.DOTALL)
        cause = re.sub(r"(jinja2 block or quotes).*", r"\1", cause, flags=re.DOTALL).rstrip(".")
        place = error.obj if getattr(error.obj, "line_num", None) else file
        raise RolloutError(
            f"Ansible cannot load {place}: {cause}.", "Fix that file, or install the collection that it needs."
        ) from None
