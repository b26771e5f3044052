"""Tells the cdi module which schemas each runtime reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils.ansible.action import Action
from ..plugin_utils.node import with_runtime_schemas


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        return self.call("cdi", with_runtime_schemas(args))
