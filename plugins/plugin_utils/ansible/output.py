"""Keeps our own plays from printing a line for every node and task. -v brings the lines back."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

from ansible.plugins.callback.default import CallbackModule
from ansible.utils.display import Display

from .command_line import COLLECTION

# A host pattern that matches no host and draws no warning.
NOBODY = ["!all"]
_RESULTS = ("v2_runner_on_ok", "v2_runner_item_on_ok", "v2_runner_on_skipped", "v2_runner_item_on_skipped")


@cache
def hide_routine_results() -> None:
    """Changes only what the default callback, and those built on it, print. Every callback still gets every event."""
    if Display().verbosity:
        return
    for name in _RESULTS:
        _hide(name, _is_routine)
    _hide("v2_playbook_on_include", lambda play, included: _is_ours(included._task))
    _hide("v2_playbook_on_no_hosts_matched", lambda play: True)
    _hide_banners()


def _hide_banners() -> None:
    """Of our plays that have no hosts, and of our tasks until they have a result to show."""
    start_play, start_task = CallbackModule.v2_playbook_on_play_start, CallbackModule.v2_playbook_on_task_start

    def on_play_start(callback: Any, play: Any) -> None:
        callback._play = play
        if not (_is_ours(play) and play.hosts == NOBODY):
            start_play(callback, play)

    def on_task_start(callback: Any, task: Any, is_conditional: bool) -> None:
        callback._last_task_name = None
        if not (_is_ours(task) and callback._play and _is_ours(callback._play)):
            start_task(callback, task, is_conditional)

    CallbackModule.v2_playbook_on_play_start = wraps(start_play)(on_play_start)
    CallbackModule.v2_playbook_on_task_start = wraps(start_task)(on_task_start)


def _hide(name: str, is_hidden: Callable[..., bool]) -> None:
    show = getattr(CallbackModule, name)

    @wraps(show)
    def show_unless_hidden(callback: Any, *args: Any, **kwargs: Any) -> None:
        play = getattr(callback, "_play", None)
        if not (play and _is_ours(play) and is_hidden(play, *args)):
            show(callback, *args, **kwargs)

    setattr(CallbackModule, name, show_unless_hidden)


def _is_routine(play: Any, result: Any) -> bool:
    """A hook's tasks are the user's, and are shown. While nodes roll, the progress lines say what has changed."""
    is_change = result.result.get("changed") and play.strategy != "free"
    return _is_ours(result.task) and not (is_change or result.warnings or result.deprecations)


def _is_ours(item: Any) -> bool:
    return _is_our_file(item.get_path().rpartition(":")[0])


@cache
def _is_our_file(file: str) -> bool:
    return bool(file) and any(Path(file).resolve().is_relative_to(COLLECTION / name) for name in ("playbooks", "roles"))
