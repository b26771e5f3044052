#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: node_journal
short_description: Record a node's state before an upgrade, and roll back to it
version_added: 1.0.0
description:
  - Keeps a journal in C(/var/lib/gpufleet-rollout/journal.json), with the old packages and files beside it in
    C(backups), where only root can read them.
  - An upgrade goes through V(staged), V(changing) and V(done). A rollback goes through V(restoring) and V(restored).
  - A call can be killed at any point, even inside the package manager, and repeated with the same O(state).
  - A damaged journal, or one of a newer schema, is refused and left as it is.
author: gpufleet.rollout maintainers (@gpufleet)
options:
  state:
    description: The step to record or carry out.
    type: str
    required: true
    choices:
      planned: A rollout that is to change the node has begun. It now counts as the node's newest rollout.
      staged:
        - Record what works now, and save the rollback packages and files. Safe on a node that runs workloads.
        - An upgrade that is under way keeps its record, and a finished one can still be rolled back.
      changing:
        - The node is drained and about to change. Stages what is not staged yet, and finishes a package transaction
          that was interrupted.
      done: The upgrade is verified.
      restoring:
        - Restore packages, pins, sources, containerd's config and CDI specs, with no network. Drain the node first.
        - If the upgrade has changed the kernel, the earlier one becomes the boot loader's default.
        - Files that it replaces are kept in the backup's C(replaced) directory.
        - Rolling back from containerd 2.x to 1.7 first removes the pods that a drain leaves, which 1.7 cannot take
          over. The kubelet starts them again.
        - Restarts containerd if it changes. It does not reboot; M(gpufleet.rollout.boot_check) says when to.
      restored: The rollback is verified.
  target:
    description:
      - The versions that the upgrade aims at, by component (C(driver), C(containerd), C(toolkit)). Quote them.
      - Only these components' packages are saved and rolled back. Without it, all three are.
    type: dict
  only_target:
    description: With an empty O(target), save no packages, as for a new kernel alone.
    type: bool
    default: false
  maintenance:
    description:
      - With O(state=changing), the name of the maintenance that this change includes.
      - From V(done) until a rollback, M(gpufleet.rollout.node_info) lists it under C(maintenance).
    type: str
  rollout:
    description:
      - When the rollout began, such as V(2027-01-10T22:00:00Z). Give all its nodes the same.
      - The C(rollback) playbook undoes the newest rollout only. Without this, nodes with one O(target) count as one.
    type: str
  failure:
    description:
      - With O(state=restoring), why the upgrade is being rolled back.
      - If the upgrade failed while it was only staged, nothing is restored, so the one before it is not undone.
    type: str
  repositories:
    description:
      - Where to fetch the installed packages from, besides the node's own sources.
      - The keys C(driver), C(toolkit) and C(docker) each take C(url), C(key_url), C(key_fingerprint) and C(manage), as
        the C(repository) option of M(gpufleet.rollout.driver) does.
    type: dict
  keep:
    description:
      - How many upgrades' backups stay on the node, besides a staged one. At least 1.
      - A rollback uses the newest. Older ones are for recovery by hand.
    type: int
    default: 1
  lock_timeout:
    description: Seconds to wait for a busy package manager.
    type: int
    default: 600
attributes:
  check_mode:
    description: Reports what would change. It downloads nothing, so it does not learn what cannot be saved.
    support: full
  diff_mode:
    description: Shows the state, and the packages and file names that a rollback changes.
    support: full
"""

EXAMPLES = r"""
- name: Save the rollback packages while the node still serves
  gpufleet.rollout.node_journal:
    state: staged
    target:
      driver: 580.178.04
  register: staged

- name: Upgrade the drained node
  block:
    - name: Open the journal
      gpufleet.rollout.node_journal:
        state: changing

    - name: Install the driver
      gpufleet.rollout.driver:
        version: 580.178.04
  rescue:
    - name: Roll back
      gpufleet.rollout.node_journal:
        state: restoring
        failure: "{{ ansible_failed_result.msg }}"
"""

RETURN = r"""
journal:
  description: The record that the call acted on. Null where there is none.
  returned: success
  type: dict
  contains:
    state:
      description: One of the choices of O(state).
      type: str
    updated:
      description: When the record last changed, in UTC.
      type: str
      sample: "2026-09-04T10:15:00Z"
    before:
      description:
        - What worked before the first change, to be given to M(gpufleet.rollout.node_verify).
        - Has C(driver), C(driver_flavor), C(containerd), C(toolkit), C(cdi), C(gpus) and C(extra_modules).
        - In the state V(restoring), C(kernel) is the one that the node has to run.
      type: dict
    target:
      description: The versions aimed at.
      type: dict
    unsecured:
      description: Why a rollback would be incomplete. Empty where all rollback packages are saved.
      type: list
      elements: str
    failure:
      description: Why the upgrade was rolled back.
      type: str
package_seconds:
  description: Time spent inside the package manager.
  returned: success
  type: float
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.host import Host
from ..module_utils.node.journal.states import advance
from ..module_utils.node.journal.store import STATES
from ..module_utils.node.steps import exclusive_unless_checking
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "required": True, "choices": ["planned", *STATES]},
            "target": {"type": "dict"},
            "only_target": {"type": "bool", "default": False},
            "maintenance": {"type": "str"},
            "rollout": {"type": "str"},
            "failure": {"type": "str"},
            "repositories": {"type": "dict"},
            "keep": {"type": "int", "default": 1},
            "lock_timeout": {"type": "int", "default": 600},
        },
        supports_check_mode=True,
    )

    def work() -> dict[str, Any]:
        host = Host.of(module)
        with exclusive_unless_checking(host, module.check_mode):
            return advance(host, module.params, module.check_mode)

    run_module(module, work)


if __name__ == "__main__":
    main()
