"""Completes what the node_info module reads with containerd's effective settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils.ansible.action import Action
from ..plugin_utils.node import complete_node


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        result = self.call("node_info", args)
        return {**result, "node": complete_node(result["node"])}
