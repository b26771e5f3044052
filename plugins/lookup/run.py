# Copyright (c) gpufleet.rollout maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
name: run
short_description: Internal. What the run has to do next
version_added: 1.0.0
description:
  - For this collection's playbooks and roles. It may change in any release.
author: gpufleet.rollout maintainers (@gpufleet)
"""

from ..plugin_utils.ansible.lookup import Lookup
from ..plugin_utils.run.queries import state_of_run


class LookupModule(Lookup):
    def answer(self) -> object:
        return state_of_run()
