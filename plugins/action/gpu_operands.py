# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller half of gpu_operands: it knows which run this is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils.ansible.action import Action
from ..plugin_utils.holder import run_id


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        return self.call("gpu_operands", {**args, "run_id": run_id(args.get("run_id"))})
