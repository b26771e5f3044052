"""One run of a playbook, as each of its steps sees it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

from ...module_utils.url_credentials import masked
from ..ansible.action import Action
from ..fleet import Fleet
from ..model.plan import Goal
from ..model.snapshot import Snapshot
from ..schedule.windows import next_slot
from ..settings import FleetSettings, NodeSettings, read_settings
from .model import Hosts, State
from .store import Store

_GOALS: dict[str, Goal] = {"plan": "upgrade", "upgrade": "upgrade", "rollback": "rollback", "stack": "stack"}


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def with_full_kubeconfig(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Makes the kubeconfig's path absolute, since Ansible runs local modules in the playbook's directory."""
    settings = read_settings(FleetSettings, variables)
    named = settings.kubeconfig or os.environ.get("KUBECONFIG")
    if not named or settings.kube_host != "localhost":
        return dict(variables)
    paths = (os.path.abspath(os.path.expanduser(path)) for path in named.split(os.pathsep) if path)
    return {**variables, "rollout_kubeconfig": os.pathsep.join(paths)}


class Run:
    def __init__(self, store: Store) -> None:
        self.store = store
        # As it was when this object last read or changed it.
        self.state: State = store.state.read()
        self._is_editing = False

    @classmethod
    def current(cls) -> Run | None:
        """None outside our playbooks, as when a role or module is used alone."""
        store = Store()
        return cls(store) if store.state.exists() else None

    def refresh(self) -> None:
        self.state = self.store.state.read()

    @contextmanager
    def edit(self) -> Iterator[State]:
        """The only way to change the state. May be nested."""
        if self._is_editing:
            yield self.state
            return
        with self.store.lock():
            self.refresh()
            self._is_editing = True
            try:
                yield self.state
                self.store.state.write(self.state)
            finally:
                self._is_editing = False

    @contextmanager
    def edit_hosts(self) -> Iterator[Hosts]:
        yield self.hosts
        self.store.hosts.write(self.hosts)

    def stop(self, reason: str) -> None:
        with self.edit() as state:
            state["error"] = state["error"] or masked(reason)

    @cached_property
    def hosts(self) -> Hosts:
        return self.store.hosts.read()

    @cached_property
    def start_time(self) -> float:
        return datetime.fromisoformat(self.state["started"]).timestamp()

    def elapsed(self) -> float:
        return round(time.time() - self.start_time, 1)

    def seconds_left(self) -> float | None:
        """The seconds until rollout_deadline, or None without one."""
        deadline = self.settings.deadline
        if isinstance(deadline, str):
            return datetime.fromisoformat(deadline).timestamp() - time.time()
        return None if deadline is None else deadline - self.elapsed()

    def clock(self) -> datetime:
        return datetime.fromtimestamp(self.start_time + self.elapsed(), UTC)

    def seconds_in_window(self) -> float | None:
        """The seconds until the current maintenance window ends. 0 between windows, and None if there are none."""
        now = self.clock()
        slot = next_slot(self.settings.windows, now, 0)
        return slot and ((slot.end - now).total_seconds() if slot.start <= now else 0)

    def seconds_to_start(self) -> float | None:
        """For how long a node may still begin to change."""
        return min((left for left in (self.seconds_left(), self.seconds_in_window()) if left is not None), default=None)

    def is_late(self) -> bool:
        left = self.seconds_left()
        return left is not None and left <= 0

    @cached_property
    def settings(self) -> FleetSettings:
        return read_settings(FleetSettings, self.state["variables"])

    def node_settings(self, host: str) -> NodeSettings:
        return read_settings(NodeSettings, self.store.variables[host].read())

    @property
    def as_of(self) -> date:
        return self.settings.as_of or datetime.fromisoformat(self.state["started"]).astimezone().date()

    @property
    def goal(self) -> Goal | None:
        return _GOALS.get(self.state["playbook"])

    @property
    def kube_args(self) -> dict[str, str]:
        given = {"kubeconfig": self.settings.kubeconfig, "context": self.settings.kube_context}
        return {name: value for name, value in given.items() if value}

    def lease(self, action: Action, state: str) -> Mapping[str, Any]:
        return action.call_action("cluster_lease", {**self.kube_args, "state": state})

    def fleet(self, snapshot: Snapshot) -> Fleet:
        return Fleet(snapshot, self.settings, self.as_of)
