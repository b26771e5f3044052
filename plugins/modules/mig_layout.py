#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: mig_layout
short_description: Restore the MIG layout that GPUs had before a reboot
version_added: 1.0.0
description:
  - MIG instances do not survive a reboot, and from Hopper on neither does MIG mode. This module compares each GPU with
    an earlier record and sets the mode and instances of those that differ.
  - It first lets C(nvidia-mig-manager.service) finish, so it changes nothing where that service restores the layout.
  - Run it on a drained node, before M(gpufleet.rollout.cdi). The driver refuses to remove an instance that is in use.
  - The profiles and their numbers are restored. The driver chooses their placement and UUIDs.
author: gpufleet.rollout maintainers (@gpufleet)
options:
  gpus:
    description:
      - The GPUs as C(node.gpus) of M(gpufleet.rollout.node_info) gave them.
      - Each needs C(address), C(mig_mode) and C(mig_instances). One whose C(mig_mode) is null is left alone.
    type: list
    elements: dict
    required: true
  timeout:
    description: Seconds to wait for C(nvidia-mig-manager.service).
    type: int
    default: 300
attributes:
  check_mode:
    description: Reports what would change.
    support: full
  diff_mode:
    description: Shows the layout of each GPU that changes.
    support: full
"""

EXAMPLES = r"""
- name: Record the GPUs
  gpufleet.rollout.node_info:
  register: before

- name: Reboot
  ansible.builtin.reboot:

- name: Restore their MIG instances
  gpufleet.rollout.mig_layout:
    gpus: "{{ before.node.gpus }}"
"""

RETURN = r"""
gpus:
  description: The GPUs that answer, as they are afterwards.
  returned: success
  type: list
  elements: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.host import Host
from ..module_utils.node.mig import ensure_layout
from ..module_utils.node.steps import exclusive_unless_checking
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "gpus": {"type": "list", "elements": "dict", "required": True},
            "timeout": {"type": "int", "default": 300},
        },
        supports_check_mode=True,
    )

    def work() -> dict[str, Any]:
        host = Host.of(module)
        with exclusive_unless_checking(host, module.check_mode):
            return ensure_layout(host, module.params["gpus"], module.params["timeout"], module.check_mode)

    run_module(module, work)


if __name__ == "__main__":
    main()
