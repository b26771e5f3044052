"""What our playbooks print: no line for every node and task, and a failed verdict as a plain sentence.

Ansible has no public way for a task to choose how its result is shown, so this wraps methods of the default callback,
on which AWX's is built. Every callback still gets every event, and a task that crashes is shown as Ansible shows it.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterable
from functools import cache, wraps
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.callback import CallbackBase
from ansible.plugins.callback.default import CallbackModule
from ansible.utils.display import Display

from .command_line import COLLECTION

# A host pattern that matches no host and draws no warning.
NOBODY = ["!all"]
# Set in the result of a playbook's last task when its `msg` is the verdict: a failure, but not a crash.
VERDICT = "verdict"
# A variable of the plays that only keep the run's own records. Their banners would tell the user nothing.
_NO_BANNER = "_rollout_no_banner"
_JSON_CALLBACKS = ("json", "jsonl")
_RESULTS = ("v2_runner_on_ok", "v2_runner_item_on_ok", "v2_runner_on_skipped", "v2_runner_item_on_skipped")


def show(lines: Iterable[str]) -> None:
    """Prints plain lines. They go to stderr where the callback writes JSON, so that stdout can still be parsed."""
    is_json = constants.DEFAULT_STDOUT_CALLBACK.rpartition(".")[2] in _JSON_CALLBACKS
    Display().display("\n".join(lines), stderr=is_json)


@cache
def install() -> None:
    """Changes what callbacks print for our plays. Has to be called in ansible-playbook's own process."""
    # Into a pipe or a file Ansible flushes only when it starts a task, and a run may wait for hours without one.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _show_verdicts_plainly()
    # With run_once, a failed verdict fails every host.
    _hide("v2_playbook_on_no_hosts_remaining", lambda play: _NO_BANNER in play.vars)
    if Display().verbosity:
        return
    for name in _RESULTS:
        _hide(name, _is_routine)
    _hide("v2_playbook_on_include", lambda play, included: _is_ours(included._task))
    _hide("v2_playbook_on_no_hosts_matched", lambda play: True)
    _hide_banners()


def _show_verdicts_plainly() -> None:
    """No callback prints an error with a source excerpt for a verdict, and the default one prints only its text."""
    show_error, show_failure = CallbackBase._handle_exception, CallbackModule.v2_runner_on_failed

    def handle_exception(callback: Any, result: Any, *args: Any, **kwargs: Any) -> None:
        if _is_verdict(callback._current_task_result):
            result.pop("exception", None)
        show_error(callback, result, *args, **kwargs)

    def on_failed(callback: Any, result: Any, *args: Any, **kwargs: Any) -> None:
        if not _is_verdict(result):
            show_failure(callback, result, *args, **kwargs)
            return
        callback._handle_warnings(result.result)
        to_stderr = callback.get_option("display_failed_stderr")
        Display().display(result.result["msg"], color=constants.COLOR_ERROR, stderr=to_stderr)

    CallbackBase._handle_exception = wraps(show_error)(handle_exception)
    CallbackModule.v2_runner_on_failed = wraps(show_failure)(on_failed)


def _is_verdict(result: Any) -> bool:
    return bool(result and _is_ours(result.task) and result.result.get(VERDICT) is True)


def _hide_banners() -> None:
    """Hides the banners of our plays that have nothing to show, and of our tasks until they have a result."""
    start_play, start_task = CallbackModule.v2_playbook_on_play_start, CallbackModule.v2_playbook_on_task_start

    def on_play_start(callback: Any, play: Any) -> None:
        callback._play = play
        if not (_is_ours(play) and (play.hosts == NOBODY or _NO_BANNER in play.vars)):
            start_play(callback, play)

    def on_task_start(callback: Any, task: Any, is_conditional: bool) -> None:
        callback._last_task_name = None
        if not (_is_ours(task) and callback._play and _is_ours(callback._play)):
            start_task(callback, task, is_conditional)

    CallbackModule.v2_playbook_on_play_start = wraps(start_play)(on_play_start)
    CallbackModule.v2_playbook_on_task_start = wraps(start_task)(on_task_start)


def _hide(name: str, is_hidden: Callable[..., bool]) -> None:
    original = getattr(CallbackModule, name)

    @wraps(original)
    def show_unless_hidden(callback: Any, *args: Any, **kwargs: Any) -> None:
        play = getattr(callback, "_play", None)
        if not (play and _is_ours(play) and is_hidden(play, *args)):
            original(callback, *args, **kwargs)

    setattr(CallbackModule, name, show_unless_hidden)


def _is_routine(play: Any, result: Any) -> bool:
    """Whether a result can be hidden.

    A hook's tasks are the user's, and are always shown. While nodes roll, the progress lines report the changes.
    """
    is_change = result.result.get("changed") and play.strategy != "free"
    return _is_ours(result.task) and not (is_change or result.warnings or result.deprecations)


def _is_ours(item: Any) -> bool:
    return _is_our_file(item.get_path().rpartition(":")[0])


@cache
def _is_our_file(file: str) -> bool:
    return bool(file) and any(Path(file).resolve().is_relative_to(COLLECTION / name) for name in ("playbooks", "roles"))
