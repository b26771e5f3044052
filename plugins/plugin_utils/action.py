"""What the controller halves of our modules share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from ..module_utils.errors import RolloutError

# Set by our playbooks. Ansible runs no rescue for an unreachable host, so they need it reported as a failure.
_LOST_IS_FAILED = "_rollout_lost_is_failed"


def plain(value: Any) -> Any:
    """A copy without Ansible's lazy containers and tagged scalars."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        return "".join(value.splitlines(keepends=True)) if type(value) is not str else value
    for kind in (int, float):
        if isinstance(value, kind):
            return kind(value)
    return value


class Action(ActionBase):
    """Runs the module of the same name. Subclasses override `act` to add the controller's share of the work."""

    _supports_check_mode = True
    _supports_async = False

    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        return self.call(self._task.resolved_action or self._task.action, args)

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        self.task_vars = task_vars or {}
        try:
            super().run(tmp, task_vars)
            return {"changed": False, **self.act(plain(self._task.args))}
        except RolloutError as error:
            return {"failed": True, "msg": str(error), **error.details}
        except AnsibleConnectionFailure as error:
            if not self.task_vars.get(_LOST_IS_FAILED):
                raise
            self._connection._shell.tmpdir = None
            return {"failed": True, "lost": True, "msg": f"The host is unreachable: {error}"}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def call(self, module: str, args: Mapping[str, Any]) -> dict[str, Any]:
        """Run one of our modules on the task's host. Its failure is raised."""
        name = module if "." in module else f"gpufleet.rollout.{module}"
        result: dict[str, Any] = self._execute_module(name, dict(args), task_vars=self.task_vars)
        if result.pop("failed", False):
            raise RolloutError(str(result.pop("msg", "The module failed.")), **_details(result))
        return result

    def variable(self, name: str, default: Any = None) -> Any:
        """A variable of the task's host, templated."""
        return plain(self._templar.template(self.task_vars[name])) if name in self.task_vars else default


def _details(result: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in result.items() if key not in ("cause", "fix")}
