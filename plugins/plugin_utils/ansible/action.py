"""The base class of the collection's action plugins."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.vars import transform_to_native_types

from ...module_utils.errors import RolloutError
from ...module_utils.url_credentials import URL_OPTIONS, encoded, masked, secrets_in
from .output import VERDICT, show

# Set by our playbooks. Ansible runs no rescue for an unreachable host, so they need it reported as a failure.
_LOST_IS_FAILED = "_rollout_lost_is_failed"


def plain(value: Any) -> Any:
    """A copy without Ansible's lazy containers and tagged scalars. Vaulted values are decrypted."""
    return transform_to_native_types(value, redact=False)


def is_omit(value: object) -> bool:
    """Whether the value is `omit`. Ansible has no public name for its type."""
    return type(value).__name__ == "_OmitType"


class ModuleCrash(RolloutError):
    """A module failed with an exception that it does not handle."""


class Action(ActionBase):
    """Runs the module of the same name. Subclasses override `act` to add the controller's share of the work."""

    _supports_check_mode = True
    _supports_async = False
    # Set by the last step of a playbook. Its errors are printed as the verdict, not as a failed task.
    gives_verdict = False

    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        return self.call(self._task.resolved_action or self._task.action, args)

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        self.task_vars = task_vars or {}
        try:
            super().run(tmp, task_vars)
            if self._task.delegate_to and self._task.become is False and self.is_local:
                # ansible_become, set for all hosts, wins over the task's keyword. It is meant for the nodes.
                self._connection.set_become_plugin(None)
            return {"changed": False, **self.act(plain(self._task.args)), **self._discovery()}
        except RolloutError as error:
            is_verdict = self.gives_verdict and not isinstance(error, ModuleCrash)
            return {"failed": True, "msg": str(error), **error.details, **({VERDICT: True} if is_verdict else {})}
        except AnsibleConnectionFailure as error:
            if not self.task_vars.get(_LOST_IS_FAILED):
                raise
            self.forget_connection()
            return {"failed": True, "lost": True, "msg": f"The host is unreachable: {error}"}
        finally:
            self.remove_tmp()

    def call(self, module: str, args: Mapping[str, Any]) -> dict[str, Any]:
        """Run one of our modules on the task's host. Its failure is raised."""
        name = module if "." in module else f"gpufleet.rollout.{module}"
        urls = {key: args[key] for key in URL_OPTIONS if key in args}
        secrets = secrets_in(urls)
        with self._unlogged(bool(secrets)):
            result: dict[str, Any] = self._execute_module(name, {**args, **encoded(urls)}, task_vars=self.task_vars)
        if secrets:
            # A config that the containerd module returns for editing has to go back as it came, and has no secrets.
            result |= masked({key: value for key, value in result.items() if key != "review"}, secrets)
        if result.pop("failed", False):
            kind = RolloutError if "cause" in result else ModuleCrash
            raise kind(str(result.pop("msg", None) or _crash(result)), **_details(result))
        return result

    @contextmanager
    def _unlogged(self, wanted: bool) -> Iterator[None]:
        """Keeps one call out of the node's syslog and of the connection's verbose output, but not the task's result."""
        # The connection has a play context of its own.
        before = [(owner, owner.no_log) for owner in (self._task, self._play_context, self._connection._play_context)]
        for owner, setting in before:
            owner.no_log = wanted or setting
        try:
            yield
        finally:
            for owner, setting in before:
                owner.no_log = setting

    def call_action(self, name: str, args: Mapping[str, Any]) -> Mapping[str, Any]:
        """Like `call`, for one of our modules that has an action plugin."""
        other: Action = self._shared_loader_obj.action_loader.get(
            f"gpufleet.rollout.{name}",
            task=self._task,
            connection=self._connection,
            play_context=self._play_context,
            loader=self._loader,
            templar=self._templar,
            shared_loader_obj=self._shared_loader_obj,
        )
        other.task_vars = self.task_vars
        return other.act(dict(args))

    def variable(self, name: str, default: Any = None) -> Any:
        """A variable of the task's host, templated."""
        with _templating(name):
            return plain(self._templar.template(self.task_vars[name])) if name in self.task_vars else default

    def variables(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of the names that are set for the task's host."""
        return {name: self.variable(name) for name in names if name in self.task_vars}

    def variables_of(self, host: str, names: Iterable[str]) -> dict[str, Any]:
        theirs = self.task_vars["hostvars"][host]
        values = {}
        for name in names:
            with _templating(f"{name} of {host}"):
                if name in theirs:
                    values[name] = plain(theirs[name])
        return values

    def play_variable(self, name: str) -> Any:
        """A variable as a play's `hosts` sees it: from -e or the play, never from the inventory."""
        visible = self._task.get_variable_manager().get_vars(play=self._task.get_play())
        return plain(self._templar.template(visible.get(name)))

    def hosts_matching(self, pattern: Any) -> list[str]:
        """The inventory hosts that match the pattern, regardless of --limit."""
        inventory = self._task.get_variable_manager()._inventory
        return [host.name for host in inventory.get_hosts(pattern, ignore_limits=True, ignore_restrictions=True)]

    @property
    def host(self) -> str:
        return str(self.task_vars["inventory_hostname"])

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def diff_mode(self) -> bool:
        return bool(self._task.diff)

    @property
    def delegate(self) -> str | None:
        return str(self._task.delegate_to) if self._task.delegate_to else None

    @property
    def is_local(self) -> bool:
        """Whether modules run on the controller."""
        return bool(self._connection.transport == "local")

    def remove_tmp(self) -> None:
        """Removes the temporary directory on the task's host. The next call makes a new one."""
        self._remove_tmp_path(self._connection._shell.tmpdir)

    def say(self, lines: Iterable[str]) -> None:
        """Prints plain lines on the terminal, whichever callback is in use."""
        show(lines)

    def warn(self, message: str) -> None:
        self._display.warning(message)

    def forget_connection(self) -> None:
        """Skips the cleanup on the host after a lost connection, since it would only fail again."""
        self._connection._shell.tmpdir = None

    def _discovery(self) -> dict[str, Any]:
        """Returns the discovered Python interpreter as a fact, so that later tasks need not search for it again."""
        if not self._discovered_interpreter_key:
            return {}
        return {"ansible_facts": {self._discovered_interpreter_key: self._discovered_interpreter}}


@contextmanager
def _templating(name: str) -> Iterator[None]:
    try:
        yield
    except AnsibleError as error:
        # Jinja2 and YAML quote the word that they fail on, which may be a password with {% in it or ! before it.
        detail = re.sub(r"(Syntax error in template).*", r"\1", error.message, flags=re.DOTALL)
        detail = re.sub(r"for the tag \S+\s*", "for a tag ", detail).rstrip(".")
        fix = "Fix the Jinja2 template in that variable, or mark text that is not a template with !unsafe."
        raise RolloutError(f"{name} cannot be evaluated: {detail}.", fix) from None


def _crash(result: Mapping[str, Any]) -> str:
    """Builds a message for a module that ended on an exception, and so has no `msg`."""
    event = getattr(result.get("exception"), "event", None)
    causes = []
    while event is not None:
        causes.append(event.msg.rstrip("."))
        event = event.chain and event.chain.event
    return f"{': '.join(causes) or 'The module failed'}."


def _details(result: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in result.items() if key not in ("cause", "fix")}
