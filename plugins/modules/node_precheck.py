#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: node_precheck
short_description: Run an upgrade's checks before the drain
version_added: 2.0.0
description:
  - Runs the checks of M(gpufleet.rollout.node_verify) and M(gpufleet.rollout.boot_check) on a node that still runs
    workloads, as far as its present state allows. A fault that the node already has is then found before the drain.
  - Fails if a check fails, or cannot read its input, for a cause that the planned O(changes) do not fix.
  - It restarts nothing and writes no CDI spec. Its container only runs C(nvidia-smi -L).
  - It only initialises CUDA, which takes no GPU memory. As for any CUDA program, that loads C(nvidia_uvm).
author: gpufleet.rollout maintainers (@gpufleet)
options:
  changes:
    description:
      - What is going to change on the node. Each entry is a component, such as V(driver), V(containerd) or V(toolkit),
        or one of V(kernel), V(cdi), V(mig), V(reboot) and V(hooks).
      - V(cdi) and V(reboot) also add their checks.
      - V(hooks) says that a hook may require a reboot. It adds the checks of V(reboot). Since that reboot is not
        certain, a fault that a reboot would clear still fails.
    type: list
    elements: str
    default: []
  baseline:
    description:
      - Whether to record the node's health in C(/var/lib/gpufleet-rollout/health.json), for
        M(gpufleet.rollout.node_verify) to compare with.
      - A node that has failed verification since the last record keeps that one, and is compared with it.
    type: bool
    default: false
  waived:
    description: The names of checks whose failure is accepted.
    type: list
    elements: str
    default: []
  matrix_overlay:
    description: Additions to the compatibility matrix, which says what CDI schema each runtime version reads.
    type: dict
  runtime_schemas:
    description: Filled in from the compatibility matrix. Use O(matrix_overlay) to change it.
    type: dict
attributes:
  check_mode:
    description: Can run in check mode.
    support: partial
    details: Starts no container, loads no module and records no baseline.
  diff_mode:
    description: Changes nothing, so has no diff.
    support: N/A
"""

EXAMPLES = r"""
- name: Refuse to drain a node that would fail its checks after a change of driver
  gpufleet.rollout.node_precheck:
    changes: [driver, reboot, cdi]
  become: true
"""

RETURN = r"""
checks:
  description:
    - The checks that apply to this node, as M(gpufleet.rollout.node_verify) returns them, and V(boot).
    - One that fails for a cause that the changes fix is V(skipped).
  returned: unless an option is wrong
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.host import Host
from ..module_utils.node.verify.precheck import precheck
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "changes": {"type": "list", "elements": "str", "default": []},
            "baseline": {"type": "bool", "default": False},
            "waived": {"type": "list", "elements": "str", "default": []},
            "matrix_overlay": {"type": "dict"},
            "runtime_schemas": {"type": "dict"},
        },
        supports_check_mode=True,
    )
    run_module(module, lambda: precheck(Host.of(module), module.params, module.check_mode))


if __name__ == "__main__":
    main()
