#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: cdi
short_description: Keep one CDI spec that matches the live NVIDIA driver
version_added: 1.0.0
description:
  - Generates the spec for C(nvidia.com/gpu), checks it against the node and the container runtime, and only then
    replaces the old one, atomically. Nothing is restarted and systemd is not reloaded, so the node need not be drained.
  - With Container Toolkit 1.18 or later the spec goes where C(nvidia-cdi-refresh.service) writes it at each boot, and
    is made with the settings in C(/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env). The refresh units are enabled.
  - With Debian's own driver packages, or where it has written a spec without C(/dev/nvidia-uvm), that unit gets a
    drop-in, so that it runs whatever the module's name and makes that device first. If it failed when the node booted,
    the module warns and leaves it in its failed state.
  - Where that unit is absent or masked the spec goes to C(/etc/cdi). Run the module again after each driver change.
    A valid and complete spec that the site keeps there under its own name is accepted as it is.
  - Another C(nvidia.yaml) or C(nvidia.json) that is stale or adds no device is renamed to end in C(.disabled). A spec
    of any other name is left alone. It gives a warning if it is stale, and an error if it hides a device.
  - Refuses a schema that the kubelet's containerd or CRI-O cannot read.
  - Changes nothing where the GPU Operator runs the driver or the toolkit.
author: gpufleet.rollout maintainers (@gpufleet)
options:
  replace_others:
    description: Also rename stale and duplicate specs of kind C(nvidia.com/gpu) that have a name of the site's own.
    type: bool
    default: false
  matrix_overlay:
    description: Additions to the compatibility matrix, which says what CDI schema each runtime version reads.
    type: dict
  runtime_schemas:
    description: Filled in from the compatibility matrix. Use O(matrix_overlay) to change it.
    type: dict
attributes:
  check_mode:
    description: Reports what would change. A missing driver or toolkit counts as a change.
    support: full
  diff_mode:
    description: Shows the specs and units that change.
    support: full
"""

EXAMPLES = r"""
- name: Describe the GPUs to the container runtime
  gpufleet.rollout.cdi:
  become: true

- name: Also disable specs that older scripts left behind
  gpufleet.rollout.cdi:
    replace_others: true
  become: true
"""

RETURN = r"""
managed_by:
  description: V(host), or V(operator) where the GPU Operator writes the specs. The other values are then absent.
  returned: success
  type: str
spec:
  description: The path of the spec.
  returned: when the host owns the spec
  type: str
  sample: /var/run/cdi/nvidia.yaml
schema:
  description: Its CDI schema version.
  returned: when a spec could be generated
  type: str
  sample: 0.7.0
driver:
  description: The driver version that it names.
  returned: when a spec could be generated
  type: str
devices:
  description: Its device names. Empty, and no spec is kept, while every GPU is in MIG mode without an instance.
  returned: when a spec could be generated
  type: list
  elements: str
  sample: ["0", "GPU-ab6ab95d-8259-5551-5962-e4a7a710fbae", "all"]
refreshed_at_boot:
  description: Whether the toolkit's unit regenerates the spec at each boot. False where it failed at the last one.
  returned: when a spec could be generated
  type: bool
stale:
  description: The specs that were stale before this call, each with the reasons.
  returned: when a spec could be generated
  type: dict
set_aside:
  description: The specs that were renamed.
  returned: when a spec could be generated
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.cdi.apply import ensure_spec
from ..module_utils.node.host import Host
from ..module_utils.node.observe import Observer
from ..module_utils.node.steps import exclusive_unless_checking
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "replace_others": {"type": "bool", "default": False},
            "matrix_overlay": {"type": "dict"},
            "runtime_schemas": {"type": "dict"},
        },
        supports_check_mode=True,
    )

    def work() -> dict[str, Any]:
        host = Host.of(module)
        schemas, replace_others = module.params["runtime_schemas"] or {}, module.params["replace_others"]
        with exclusive_unless_checking(host, module.check_mode):
            result = ensure_spec(host, Observer(host).runtime, schemas, replace_others, module.check_mode)
        for note in result.pop("notes", ()):
            module.warn(note)
        return result

    run_module(module, work)


if __name__ == "__main__":
    main()
