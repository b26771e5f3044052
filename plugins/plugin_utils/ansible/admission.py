"""Lets an `Admission` object decide when each host of a play starts.

Ansible's `free` strategy asks `get_hosts_left` in every round which hosts to work on. For the play that sets MARKER,
that one method is answered from here. A strategy plugin could do the same, but Ansible has deprecated those.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, Protocol

from ansible.executor.play_iterator import HostState, PlayIterator
from ansible.inventory.host import Host
from ansible.playbook.block import Block
from ansible.playbook.task import Task
from ansible.plugins.strategy import StrategyBase
from ansible.plugins.strategy.free import StrategyModule
from ansible.release import __version__

from ...module_utils.errors import RolloutError
from .tasks import runs_once_for_all

MARKER = "_rollout_dispatched"
_POLL_SECONDS = 0.02
# A worker ends before its result has been taken from the queue, so it counts as dead only after several checks.
_CHECK_SECONDS, _CHECKS_UNTIL_DEAD = 1, 3


class Admission(Protocol):
    def take_admitted(self) -> list[str] | None:
        """The hosts that may start now, from their first task. None once no more will come."""

    def note_end(self, host: str) -> None:
        """The host has no task left."""


def install(make_admission: Callable[[], Admission]) -> None:
    """Patches the `free` strategy. Call it in ansible-playbook's own process, as from a lookup in a play's `hosts`."""
    needed = (StrategyBase, "get_hosts_left"), (PlayIterator, "add_tasks"), (PlayIterator, "set_state_for_host")
    if not all(hasattr(*pair) for pair in needed):
        raise RolloutError(
            f"gpufleet.rollout cannot schedule nodes with ansible-core {__version__}.",
            "Use an ansible-core release that docs/support.md lists.",
        )

    def get_hosts_left(strategy: Any, iterator: Any) -> Any:
        if MARKER not in iterator._play.vars:
            return StrategyBase.get_hosts_left(strategy, iterator)
        if not hasattr(strategy, MARKER):
            setattr(strategy, MARKER, _AdmittedHosts(strategy, iterator, make_admission()))
        return getattr(strategy, MARKER).hosts()

    StrategyModule.get_hosts_left = get_hosts_left


class _AdmittedHosts:
    def __init__(self, strategy: Any, iterator: Any, admission: Admission) -> None:
        self._strategy, self._iterator, self._admission = strategy, iterator, admission
        self._play = iterator._play
        self._running: dict[str, Any] = {}
        self._task_names: dict[str, str] = {}
        self._absences: dict[str, int] = {}
        self._next_check = 0.0
        self._known_roles = len(self._play.roles)
        # The strategy keeps an index into the list, so that must never shrink. This host has no tasks.
        self._filler, self._width = Host("(free slot)"), 1

    def hosts(self) -> list[Any]:
        """Returns the admitted hosts.

        Blocks until the strategy has work, so that it does not spin through a long wait.
        """
        self._drop_repeated_roles()
        while not self._strategy._tqm._terminated:
            self._fail_hosts_of_dead_workers()
            admitted = self._admission.take_admitted()
            for name in admitted or ():
                self._admit(name)
            due = [name for name in list(self._running) if not self._is_blocked(name) and self._prepare(name)]
            if due or self._strategy._results or (admitted is None and not self._running):
                break
            time.sleep(_POLL_SECONDS)
        self._width = max(self._width, len(self._running))
        return [*self._running.values(), *[self._filler] * (self._width - len(self._running))]

    def _is_blocked(self, name: str) -> bool:
        return bool(self._strategy._blocked_hosts.get(name))

    def _admit(self, name: str) -> None:
        """Starts a host from its first task. A host that stopped to wait for a job is admitted a second time."""
        self._iterator.set_state_for_host(name, HostState(blocks=self._iterator._blocks))
        self._restore(name)
        self._running[name] = self._strategy._inventory.get_host(name)

    def _restore(self, name: str) -> None:
        self._play._removed_hosts[:] = [other for other in self._play._removed_hosts if other != name]

    def _prepare(self, name: str) -> bool:
        """Whether the host has another task."""
        self._absences.pop(name, None)
        # Ansible runs no rescue for a host that is unreachable.
        if self._strategy._tqm._unreachable_hosts.pop(name, False):
            self._restore(name)
            self._fail(name, "The host is unreachable.")
        _state, task = self._iterator.get_next_task_for_host(self._running[name], peek=True)
        if task is None:
            del self._running[name]
            self._admission.note_end(name)
            return False
        self._task_names[name] = str(task.name or task.action)
        # The plan refuses these, but cannot see into a file whose name is a template. Ansible would end the whole run.
        if runs_once_for_all(task):
            self._fail(name, f"A hook cannot use {task.action}: see docs/upgrading.md for what to use instead.")
        return True

    def _fail(self, name: str, message: str) -> None:
        """Fails the host by injecting a task, so that Ansible runs the rescue and reports the failure as usual."""
        block = Block(play=self._play)
        tools = {"loader": self._strategy._loader, "variable_manager": self._strategy._variable_manager}
        fail = {"name": self._task_names.get(name), "ansible.builtin.fail": {"msg": message}}
        block.block = [Task.load(fail, block=block, **tools)]
        self._iterator.add_tasks(self._running[name], [block])

    def _fail_hosts_of_dead_workers(self) -> None:
        """Fails the hosts whose worker was killed. The strategy would wait for their results for ever."""
        strategy = self._strategy
        if time.monotonic() < self._next_check or not strategy._final_q.empty() or strategy._results:
            return
        self._next_check = time.monotonic() + _CHECK_SECONDS
        working = {worker._host.name for worker in strategy._workers if worker and worker.is_alive()}
        absent = (name for name in self._running if self._is_blocked(name) and name not in working)
        self._absences = {name: self._absences.get(name, 0) + 1 for name in absent}
        for name in [name for name, count in self._absences.items() if count >= _CHECKS_UNTIL_DEAD]:
            strategy._blocked_hosts[name] = False
            strategy._pending_results -= 1
            self._fail(name, "Ansible's worker process died. The controller may be out of memory.")

    def _drop_repeated_roles(self) -> None:
        """Removes duplicates from the play's roles.

        Each host's include of a role adds it to the play again, and every task walks through that list.
        """
        roles = self._play.roles
        if len(roles) > self._known_roles:
            kept = roles[: self._known_roles]
            for role in roles[self._known_roles :]:
                if role not in kept:
                    kept.append(role)
            roles[:], self._known_roles = kept, len(kept)
