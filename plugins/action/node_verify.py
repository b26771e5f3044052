"""Gives node_verify the CDI schemas from the matrix, and warns if containerd's config turns CDI off."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils.ansible.action import Action
from ..plugin_utils.containerd import complete_facts
from ..plugin_utils.node import with_runtime_schemas


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        result = self.call("node_verify", with_runtime_schemas(args))
        # Only the controller can parse the config, and ctr applies CDI whatever that says.
        containerd = result.pop("containerd", None)
        if containerd and complete_facts(containerd)["effective"].get("cdi") is False:
            self.warn(
                f"{self.task_vars.get('inventory_hostname')}: the CDI spec works, but pods cannot use it. "
                f"Set enable_cdi = true in {containerd['config_path']}, or through whatever writes that file."
            )
        return result
