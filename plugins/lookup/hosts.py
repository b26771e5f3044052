# Copyright (c) gpufleet.rollout maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
name: hosts
short_description: Internal. The hosts of each play of the run
version_added: 2.0.0
description:
  - For this collection's playbooks and roles. It may change in any release.
author: gpufleet.rollout maintainers (@gpufleet)
"""

from ..plugin_utils.ansible import admission, output
from ..plugin_utils.ansible.command_line import exit_on_error, refuse_partial_run
from ..plugin_utils.ansible.lookup import Lookup
from ..plugin_utils.run.queries import hosts_of_plays
from ..plugin_utils.run.roll.admission import Admission


class LookupModule(Lookup):
    def answer(self) -> object:
        """Also installs the hooks into Ansible, since only a play's `hosts` runs in ansible-playbook's own process."""
        with exit_on_error():
            refuse_partial_run()
            admission.install(Admission)
        output.install()
        return hosts_of_plays()
