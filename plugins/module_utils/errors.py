"""The one error type that reaches users."""

from __future__ import annotations

from typing import Any


class RolloutError(Exception):
    """A failure whose message names the cause and the fix. `details` become fields of a failed task's result."""

    def __init__(self, cause: str, fix: str = "", **details: Any) -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix
        self.details = details
