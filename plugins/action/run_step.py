"""Controller half of the internal `run_step` module."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.action import Action
from ..plugin_utils.run.steps import take_step


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> dict[str, Any]:
        return take_step(self, **args)
