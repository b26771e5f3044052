# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller half of node_maintenance: it knows which run this is, and tells its report what was evicted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils.errors import RolloutError
from ..plugin_utils.ansible.action import Action
from ..plugin_utils.holder import signed
from ..plugin_utils.run.outcomes import note_evictions


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        try:
            result = self.call("node_maintenance", signed(args))
        except RolloutError as error:
            note_evictions(self.host, error.details.get("evicted", ()))
            raise
        note_evictions(self.host, result.get("evicted", ()))
        return result
