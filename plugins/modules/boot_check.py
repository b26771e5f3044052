#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: boot_check
short_description: Say whether a reboot is required, and verify that one is safe
version_added: 1.0.0
description:
  - Derives the need for a reboot from the node's state, so it also finds one that an earlier run left undone.
  - Where a reboot is required, it fails unless the kernel that boots next has a module that matches the libraries, is
    of the wanted version and flavour, and will be accepted by Secure Boot.
  - An initramfs that holds an old module, or older module settings, is rebuilt once. If that does not help, it fails.
  - While M(gpufleet.rollout.node_journal) is in the state V(changing), a new kernel is chosen for one boot only. The
    running one stays the default until M(gpufleet.rollout.node_verify) finds the new one running.
  - Never reboots.
author: gpufleet.rollout maintainers (@gpufleet)
options:
  driver:
    description: The branch or exact version that has to be loaded after the reboot. The default is what is on disk.
    type: raw
  flavor:
    description: The kernel module flavour that has to be loaded after the reboot.
    type: str
    choices: [open, proprietary]
  kernel:
    description: The kernel that has to run afterwards. It must be the one that boots next.
    type: str
  reboot_for:
    description: What calls for a reboot, besides the driver.
    type: list
    elements: str
    default: []
    choices:
      kernel: Another kernel is installed to boot next. DKMS builds the driver for it if that has not happened.
      requests: C(/run/reboot-required) exists, or C(dnf needs-restarting -r) says so.
      mig: A change of MIG mode is pending on a GPU.
  operator_driver:
    description: The GPU Operator provides the driver after each boot, so no module is looked for.
    type: bool
    default: false
attributes:
  check_mode:
    description: Reports an initramfs that would be rebuilt as a change.
    support: full
  diff_mode:
    description: There is no text to show.
    support: none
"""

EXAMPLES = r"""
- name: Verify that the node will come back with R580
  gpufleet.rollout.boot_check:
    driver: 580
  become: true
  register: boot

- name: Reboot if that is required
  ansible.builtin.reboot:
  become: true
  when: boot.reboot_required
"""

RETURN = r"""
reboot_required:
  description: Whether a reboot is required.
  returned: success
  type: bool
reasons:
  description: Why a reboot is required.
  returned: success
  type: list
  elements: str
  sample: ["Driver 535.261.03 is loaded, and 580.178.04 is on disk."]
kernel:
  description: The kernel that boots next, or null where that is unknown.
  returned: success
  type: str
new_kernel:
  description: The kernel that the reboot activates, for M(gpufleet.rollout.node_verify). Null where it stays the same.
  returned: success
  type: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.host import Host
from ..module_utils.node.packages import package_manager
from ..module_utils.node.reboot import CAUSES, Wanted, prepare_reboot
from ..module_utils.node.steps import exclusive_unless_checking
from ..module_utils.node.system import System
from ..module_utils.runner import run_module
from ..module_utils.version import parse_version


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "driver": {"type": "raw"},
            "flavor": {"type": "str", "choices": ["open", "proprietary"]},
            "kernel": {"type": "str"},
            "reboot_for": {"type": "list", "elements": "str", "default": [], "choices": list(CAUSES)},
            "operator_driver": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )

    def work() -> dict[str, Any]:
        system, params = System(Host.of(module)), module.params
        driver = None if params["driver"] in (None, "") else parse_version(params["driver"], "driver")
        wanted = Wanted(driver, params["flavor"], params["kernel"], params["reboot_for"], params["operator_driver"])
        with exclusive_unless_checking(system.host, module.check_mode):
            packages = package_manager(system.host, system.os)
            return prepare_reboot(system, packages, wanted, module.check_mode)

    run_module(module, work)


if __name__ == "__main__":
    main()
