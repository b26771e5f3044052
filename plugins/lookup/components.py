# Copyright (c) gpufleet.rollout maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
name: components
short_description: Internal. The names of the node components
version_added: 2.0.0
description:
  - For this collection's playbooks and roles. It may change in any release.
author: gpufleet.rollout maintainers (@gpufleet)
"""

from ..module_utils.node.components import COMPONENTS
from ..plugin_utils.ansible.lookup import Lookup


class LookupModule(Lookup):
    def answer(self) -> object:
        return list(COMPONENTS)
