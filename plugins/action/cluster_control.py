# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller half of cluster_control: it knows who is asking."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils.ansible.action import Action
from ..plugin_utils.holder import signed


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        return self.call("cluster_control", signed(args))
