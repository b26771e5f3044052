"""The dispatcher's calls to the cluster, over the connection of the task that started it."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Collection, Mapping
from importlib.util import find_spec
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ....module_utils.cluster.activity import Activity, Load, publish_progress, read_activity
from ....module_utils.errors import RolloutError
from ...ansible.action import Action
from ...holder import signed
from ..context import Run
from ..model import Roll

# All pods are listed in every reading while that is this quick. Else it may take up this share of the time.
_QUICK_SECONDS, _LISTING_SHARE = 3, 0.1
# The modules give up on an unresponsive API server sooner. This is for a connection to a bastion that hangs.
_CALL_SECONDS = 600


class Cluster:
    def __init__(self, run: Run, action: Action, roll: Roll) -> None:
        self._run, self._action, self._roll = run, action, roll
        self._loads: dict[str, Load] = {}
        self._next_listing = 0.0
        # Not on a bastion, nor where only another Python of the controller has the library.
        self._is_direct = action.is_local and find_spec("kubernetes") is not None

    def read(self, watched: Collection[str], progress: str | None) -> Activity:
        """Reads the Nodes, and the pods of the `watched` hosts.

        The pods of other nodes may be from an earlier reading.
        """
        nodes, settings, began = self._roll["nodes"], self._run.settings, time.monotonic()
        lists_all = bool(watched) and began >= self._next_listing
        args = {
            "nodes": self._roll["k8s_nodes"],
            "labels": [label for label in (settings.skip_label, settings.topology_label) if label],
            "pods_on": None if lists_all else [nodes[host]["name"] for host in watched],
            "selectors": sorted({node["selector"] for node in nodes.values() if node["selector"]}),
            "progress": progress,
        }
        activity = self._read_activity(signed(args))
        if lists_all and (seconds := time.monotonic() - began) > _QUICK_SECONDS:
            self._next_listing = began + seconds / _LISTING_SHARE
        self._loads |= activity["loads"]
        activity["loads"] = self._loads
        return activity

    def publish(self, progress: str) -> None:
        """Puts the progress on the Lease, for `status`. An empty text removes it."""
        if self._is_direct:
            publish_progress(signed({**self._run.kube_args, "progress": progress}))
        else:
            self.read([], progress)

    def _read_activity(self, args: Mapping[str, Any]) -> Activity:
        """Reads the cluster, in this process if possible, since starting a module costs a second of CPU."""
        if self._is_direct:
            return read_activity({**args, **self._run.kube_args}, check_mode=False)
        activity: Activity = self._call(self._action.call, "cluster_activity", args)["activity"]
        return activity

    def cordon(self, host: str) -> str | None:
        """Cordons a node to wait for its jobs. If its drain would be refused anyway, returns the reason instead."""
        node = self._roll["nodes"][host]
        args = {
            "state": "cordoned",
            "under_lease": True,
            "defer": True,
            "boot_id": node["boot_id"],
            "rollout": node["rollout"],
            "evict_jobs": node["evict_jobs"],
            "wait_for": {"selector": node["selector"]} if node["selector"] else None,
            # Nothing is evicted yet, and a hook may remove such pods before the drain.
            "force": node["evict_bare_pods"] or node["has_hooks"],
            "delete_emptydir_data": node["delete_emptydir_data"] or node["has_hooks"],
        }
        result = self._maintain(host, args)
        return str(result["msg"]) if result["deferred"] else None

    def uncordon(self, host: str) -> None:
        self._maintain(host, {"state": "released", "under_lease": True})

    def fail(self, host: str, reason: str, allocatable: Mapping[str, int]) -> None:
        """Cordons the Node, and annotates it with the failure and the GPUs that it has to regain, for later runs."""
        args = {"state": "failed", "cordon": True, "reason": reason, "allocatable": allocatable}
        self._maintain(host, {**args, "rollout": self._roll["nodes"][host]["rollout"]})

    def _maintain(self, host: str, args: Mapping[str, Any]) -> Mapping[str, Any]:
        named = {**args, "name": self._roll["nodes"][host]["name"]}
        return self._call(self._action.call_action, "node_maintenance", named)

    def _call(self, call: Callable[..., Mapping[str, Any]], name: str, args: Mapping[str, Any]) -> Mapping[str, Any]:
        given = {key: value for key, value in {**self._run.kube_args, **args}.items() if value is not None}
        signal.signal(signal.SIGALRM, _give_up)
        signal.alarm(_CALL_SECONDS)
        try:
            try:
                return call(name, given)
            finally:
                self._action.remove_tmp()
        except AnsibleConnectionFailure as error:
            self._action.forget_connection()
            raise RolloutError(f"rollout_kube_host {self._run.settings.kube_host} is unreachable: {error}") from None
        finally:
            signal.alarm(0)


def _give_up(number: int, frame: object) -> None:
    raise AnsibleConnectionFailure(f"The host has not answered for {_CALL_SECONDS} s.")
