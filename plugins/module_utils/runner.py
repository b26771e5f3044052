"""Turns the result or error of a module's logic into Ansible's module result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from .errors import RolloutError


def run_module(module: Any, work: Callable[[], Mapping[str, Any]]) -> None:
    """End the module with the result of `work`, or with its error as a plain message."""
    try:
        result = work()
    except RolloutError as error:
        module.fail_json(msg=str(error), cause=error.cause, fix=error.fix, **error.details)
    except OSError as error:
        module.fail_json(msg=f"{error}. Check free space and permissions (become: true), then run again.")
    else:
        module.exit_json(**{"changed": False, **result})
