"""Enforces the rollout Lease: a client that stops making requests once its run has lost it.

A task outlives an ansible-playbook that is hung up or killed. By then the cluster may be another run's.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from .client import Json, Kube
from .kubeconfig import load_access
from .lease import Lease

LEASE_ARGUMENTS: dict[str, Json] = {"under_lease": {"type": "bool", "default": False}, "run_id": {"type": "str"}}
_CHECK_SECONDS = 2


class LeasedKube(Kube):
    """With `under_lease`, checks the Lease before the first request and every write, and every few seconds of reading.

    `params` are a module's KUBE_ARGUMENTS and LEASE_ARGUMENTS. `patience` is as for `connect`.
    """

    def __init__(self, params: Mapping[str, Any], check_mode: bool, patience: float | None = None) -> None:
        access = load_access(params["kubeconfig"], params["context"])
        super().__init__(access, patience)
        is_leased = params["under_lease"] and not check_mode
        self._lease = Lease(Kube(access, patience), "", params["run_id"] or "") if is_leased else None
        self._next_check = 0.0

    def request(self, method: str, path: str, body: object = None, **options: Any) -> Json:
        if method != "GET" or time.monotonic() >= self._next_check:
            self.require_lease()
        return super().request(method, path, body, **options)

    def require_lease(self) -> None:
        """Raises LeaseLost. Call it before a change that does not go through this client, such as a Helm command."""
        if self._lease:
            self._lease.require()
            self._next_check = time.monotonic() + _CHECK_SECONDS
