#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: node_verify
short_description: Prove that a GPU node works
version_added: 1.0.0
description:
  - Checks that the expected driver is loaded and answers, every GPU is there with its MIG layout, the NVLink fabric is
    up, companion modules are loaded, and the kubelet's runtime serves CRI.
  - Then starts a container with C(nvidia.com/gpu=all) and runs C(nvidia-smi -L) in it, which has to list every GPU or
    MIG instance. The container needs no image or network, and is removed afterwards.
  - On containerd 2 the container is started with C(ctr), in a namespace of its own. If containerd's config turns CDI
    off for pods, the module warns.
  - CRI-O and containerd 1.7 apply CDI only to pods, which need an image. There the module applies the spec's edits
    itself and starts the container with C(crun) or C(runc), and says so. That proves the spec and its hooks, but not
    the runtime's own reading of them, for which only the schema version is checked.
  - Fails if any check fails, and names each one. It runs no CUDA program.
author: gpufleet.rollout maintainers (@gpufleet)
options:
  driver:
    description: The branch or exact version that has to be loaded. Without it, any will do.
    type: raw
  flavor:
    description: The kind of kernel module that has to be loaded.
    type: str
    choices: [open, proprietary]
  kernel:
    description: The release of the kernel that has to be running.
    type: str
  containerd:
    description: The line or exact version that containerd has to have, both running and on disk. Quote it.
    type: raw
  toolkit:
    description: The line or exact version that every Container Toolkit package has to have. Quote it.
    type: raw
  gpus:
    description:
      - The GPUs seen before, as C(node.gpus) of M(gpufleet.rollout.node_info), or the least number that must answer.
      - Without it, every GPU on the PCI bus has to answer, except those bound to C(vfio-pci).
    type: raw
  extra_modules:
    description:
      - Kernel modules that have to be loaded, such as C(nvidia_peermem).
      - Outside check mode, an absent C(nvidia_peermem), C(nvidia_fs), C(gdrdrv) or C(nv_peer_mem) is loaded first.
    type: list
    elements: str
    default: []
  cdi:
    description: Whether to check the CDI spec and start the container.
    type: bool
    default: true
  waived:
    description: The names of checks whose failure is accepted, and is not waited on.
    type: list
    elements: str
    default: []
  timeout:
    description:
      - Seconds to wait for the boot to end, the fabric to come up and CRI to serve.
      - Failures that waiting cannot mend, such as the wrong driver, end the wait as soon as the boot has ended.
    type: int
    default: 300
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
    details: Makes every check once, but starts no container.
  diff_mode:
    description: Changes nothing, so has no diff.
    support: N/A
"""

EXAMPLES = r"""
- name: Check that the node works as it is
  gpufleet.rollout.node_verify:
  become: true

- name: Hold an upgraded node to its targets and to the GPUs that it had
  gpufleet.rollout.node_verify:
    driver: 580.178.04
    flavor: open
    containerd: "2.3"
    gpus: "{{ before.node.gpus }}"
    extra_modules: "{{ before.node.driver.extra_modules }}"
  become: true
"""

RETURN = r"""
checks:
  description: The checks that apply to this node, in order.
  returned: unless an option is wrong
  type: list
  elements: dict
  contains:
    name:
      description: V(driver), V(gpus), V(fabric), V(imex), V(mig), V(modules), V(runtime), V(toolkit) or V(cdi).
      type: str
    status:
      description: V(passed), V(failed), V(waived) or V(skipped).
      type: str
    message:
      description: What was found.
      type: str
    fix:
      description: What to do about a failure.
      type: str
boot_id:
  description: The boot that was checked.
  returned: unless an option is wrong
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.host import Host
from ..module_utils.node.verify.run import verify
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "driver": {"type": "raw"},
            "flavor": {"type": "str", "choices": ["open", "proprietary"]},
            "kernel": {"type": "str"},
            "containerd": {"type": "raw"},
            "toolkit": {"type": "raw"},
            "gpus": {"type": "raw"},
            "extra_modules": {"type": "list", "elements": "str", "default": []},
            "cdi": {"type": "bool", "default": True},
            "waived": {"type": "list", "elements": "str", "default": []},
            "timeout": {"type": "int", "default": 300},
            "matrix_overlay": {"type": "dict"},
            "runtime_schemas": {"type": "dict"},
        },
        supports_check_mode=True,
    )
    run_module(module, lambda: verify(Host.of(module), module.params, module.check_mode))


if __name__ == "__main__":
    main()
