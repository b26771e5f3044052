# Copyright (c) gpufleet.rollout maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
name: order
short_description: Internal. A host's work order, which holds the role arguments for its part of the plan
version_added: 2.0.0
description:
  - For this collection's playbooks and roles. It may change in any release.
author: gpufleet.rollout maintainers (@gpufleet)
"""

from ..plugin_utils.ansible.lookup import Lookup
from ..plugin_utils.run.store import Store


class LookupModule(Lookup):
    def answer(self) -> object:
        return Store().orders[self.host].find()
