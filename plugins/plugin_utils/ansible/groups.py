"""Finds inventory groups that disagree on a host's sharing. Ansible would silently take the last by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.vars.plugins import get_vars_from_inventory_sources, get_vars_from_path

from .action import Action, plain

_NAME = "rollout_sharing"


class GroupSharing:
    def __init__(self, action: Action) -> None:
        self._inventory = action._task.get_variable_manager()._inventory
        self._loader = action._loader
        self._templar = action._templar
        self._effective = action.variable(_NAME)

    def of(self, host_name: str) -> dict[str, object]:
        """The value by group, for the task's host. Empty unless two groups set it and neither outranks the other."""
        host = self._inventory.get_host(host_name)
        if host is None or _NAME in self._variables(host, host.vars):
            return {}
        setters = {
            group: found for group in host.get_groups() if _NAME in (found := self._variables(group, group.vars))
        }
        # A child group overrides its parents on purpose, and so does a higher ansible_group_priority.
        leaves = [group for group in setters if not any(group in other.get_ancestors() for other in setters)]
        top = max((group.priority for group in leaves), default=0)
        rivals = [group for group in leaves if group.priority == top]
        values = {str(group.name): plain(self._templar.template(setters[group][_NAME])) for group in rivals}
        # Where none of them is in effect, a play or -e has settled it.
        return values if len(values) > 1 and self._effective in values.values() else {}

    def _variables(self, entity: Any, own: Mapping[str, Any]) -> dict[str, Any]:
        beside_inventory = get_vars_from_inventory_sources(self._loader, self._inventory._sources, [entity], "all")
        beside_playbook = get_vars_from_path(self._loader, self._loader.get_basedir(), [entity], "all")
        return {**own, **beside_inventory, **beside_playbook}
