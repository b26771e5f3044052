# Copyright (c) gpufleet.rollout maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
name: settings
short_description: Internal. A host's settings, checked and with their defaults
version_added: 2.0.0
description:
  - For this collection's playbooks and roles. It may change in any release.
author: gpufleet.rollout maintainers (@gpufleet)
"""

from ..plugin_utils.ansible.lookup import Lookup
from ..plugin_utils.run.queries import settings_of
from ..plugin_utils.settings import known_names


class LookupModule(Lookup):
    def answer(self) -> object:
        return settings_of(self.host, lambda: self.variables(known_names()))
