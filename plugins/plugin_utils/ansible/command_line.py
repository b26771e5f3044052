"""The options of ansible-playbook that would have it run only some of a playbook's tasks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ansible import context
from ansible.errors import ExitCode
from ansible.utils.display import Display

from ...module_utils.errors import RolloutError

COLLECTION = Path(__file__).resolve().parents[3]


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Ends ansible-playbook with the error's message alone. Raised from a lookup, it would look like a crash."""
    try:
        yield
    except RolloutError as error:
        Display().error(str(error), wrap_text=False)
        raise SystemExit(ExitCode.PARSER_ERROR) from None


def refuse_partial_run() -> None:
    """Refuses options that would skip some tasks.

    Tags and --start-at-task are allowed with a playbook of the user's, since they may be meant for its other plays.
    """
    options = context.CLIARGS
    if any(options.get(name) for name in ("listtasks", "listtags", "listhosts", "syntax")):
        return
    is_direct = any(
        name.startswith("gpufleet.rollout.") or Path(name).resolve().parent == COLLECTION / "playbooks"
        for name in options.get("args") or ()
    )
    given = {
        "--step": options.get("step"),
        "--start-at-task": is_direct and options.get("start_at_task"),
        "--tags": is_direct and not {"all", "untagged"} & set(options.get("tags") or ["all"]),
        "--skip-tags": is_direct and {"all", "untagged"} & set(options.get("skip_tags") or ()),
    }
    for option in filter(given.get, given):
        raise partial_run(option)


def partial_run(option: str) -> RolloutError:
    return RolloutError(
        f"gpufleet.rollout cannot run with {option}: running only some of its tasks is not safe.",
        "Remove that option from the command line and from ansible.cfg. "
        "To resume a rollout, run the same command again. To select nodes, use --limit.",
    )
