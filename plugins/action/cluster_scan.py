# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller's half of cluster_scan: rules, manifests and the matrix."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils.ansible.action import Action
from ..plugin_utils.cluster_audit import scan


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        return scan(self, args)
