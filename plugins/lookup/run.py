# Copyright (c) gpufleet.rollout maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lets playbooks and roles read the state of the run."""

from __future__ import annotations

DOCUMENTATION = """
name: run
short_description: Internal to this collection's playbooks and roles
version_added: 1.0.0
description:
  - Reads the settings and the state of the present run.
  - It is not part of the public interface and may change in any release.
author: gpufleet.rollout maintainers (@gpufleet)
options:
  _terms:
    description:
      - V(settings), V(state), V(order) or V(waves).
      - Or the hosts that are V(selected), V(awaited), V(asking) their repositories, have V(work) or are V(rolling).
      - Or the host that takes the cluster steps V(before) or V(after) the roll.
    required: true
    type: list
    elements: str
"""

EXAMPLES = """
- name: Show how long a drain may take on this host
  ansible.builtin.debug:
    msg: "{{ lookup('gpufleet.rollout.run', 'settings').drain_timeout }}"
"""

RETURN = """
_raw:
  description: One answer per term.
  type: list
"""

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..module_utils.errors import RolloutError
from ..plugin_utils.action import plain
from ..plugin_utils.run.queries import answer
from ..plugin_utils.settings import known_names


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[Any]:
        visible = variables or {}

        def given() -> dict[str, Any]:
            return {name: plain(self._templar.template(visible[name])) for name in known_names() if name in visible}

        try:
            return [answer(term, visible.get("inventory_hostname"), given) for term in terms]
        except RolloutError as error:
            raise AnsibleError(str(error)) from None
