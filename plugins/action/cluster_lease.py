# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller half of cluster_lease: it knows which run this is, and keeps the heartbeat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils.cluster.lease import RENEWAL_SECONDS
from ..plugin_utils.ansible.action import Action
from ..plugin_utils.heartbeat import Heartbeat
from ..plugin_utils.holder import digest, signed


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        args = signed(args)
        state = args.get("state") or "present"
        if self.check_mode or state == "held":
            return self.call("cluster_lease", args)
        heartbeat = Heartbeat(digest(self.delegate, args.get("kubeconfig"), args.get("context")))
        if state == "absent":
            heartbeat.stop()
        result = self.call("cluster_lease", args)
        if state == "present":
            # Each later call makes and removes a temporary directory of its own on the task's host.
            self.remove_tmp()
            heartbeat.start(
                RENEWAL_SECONDS,
                beat=lambda: bool(self._call_again(args, "held")["held"]),
                farewell=lambda: self._call_again(args, "absent"),
            )
        return result

    def _call_again(self, args: Mapping[str, Any], state: str) -> dict[str, Any]:
        """Over the task's own connection, which is how the heartbeat reaches a cluster behind a bastion."""
        try:
            return self.call("cluster_lease", {**args, "state": state})
        finally:
            self.remove_tmp()
