#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: node_verify
short_description: Verify that a GPU node works
version_added: 1.0.0
description:
  - Checks that the expected driver is loaded and answers, every GPU is there with its MIG layout, the NVLink fabric is
    up, companion modules are loaded, and the kubelet's runtime serves CRI.
  - Starts CUDA in a process of its own, and copies a buffer to each GPU and back. Of a GPU in MIG mode, one instance
    is tried.
  - Fails on uncorrectable ECC errors, a failed or pending row remap, a recovery action, a fatal Xid since the boot, and
    a GPUDirect module that is listed for boot and not loaded.
  - Then starts a container with C(nvidia.com/gpu=all) and runs C(nvidia-smi -L) in it, which has to list every GPU or
    MIG instance. The container needs no image or network, and is removed afterwards.
  - On containerd 2 the container is started with C(ctr), in a namespace of its own. If containerd's config turns CDI
    off for pods, the module warns.
  - CRI-O and containerd 1.7 apply CDI only to pods, which need an image. There the module applies the spec's edits
    itself and starts the container with C(crun) or C(runc), and says so. That verifies the spec and its hooks, but not
    the runtime's own reading of them, for which only the schema version is checked.
  - Fails if any check fails, and names each one.
author: gpufleet.rollout maintainers (@gpufleet)
options:
  driver:
    description: The branch or exact version that has to be loaded. Without it, any will do.
    type: raw
  flavor:
    description: The kernel module flavour that has to be loaded.
    type: str
    choices: [open, proprietary]
  kernel:
    description: The release of the kernel that has to be running.
    type: str
  containerd:
    description: The minor or exact version that containerd has to have, both running and on disk. Quote it.
    type: raw
  toolkit:
    description: The minor or exact version that every Container Toolkit package has to have. Quote it.
    type: raw
  versions:
    description:
      - The branch, minor version or exact version of each component, by its name. A null entry is not checked.
      - O(driver), O(containerd) and O(toolkit) set the same for one component each, and take precedence.
    type: dict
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
  baseline:
    description:
      - Whether to compare the node's PCIe widths, NVLinks, RDMA ports and lifetime ECC counts with the baseline that
        M(gpufleet.rollout.node_precheck) recorded, if there is one.
      - Until the node has passed, that module does not replace the baseline. A pass with a waived failure does.
    type: bool
    default: false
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
      - Seconds to wait for the boot to end, the fabric and the links to come up, and CRI to serve.
      - Failures that waiting cannot fix, such as the wrong driver, end the wait as soon as the boot has ended.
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
    details: Makes every check once, but starts no container and copies no buffer.
  diff_mode:
    description: Changes nothing, so has no diff.
    support: N/A
"""

EXAMPLES = r"""
- name: Check that the node works as it is
  gpufleet.rollout.node_verify:
  become: true

- name: Verify that an upgraded node has its target versions and the GPUs that it had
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
      description:
        - V(driver), V(gpus), V(fabric), V(imex), V(mig), V(modules), V(runtime), V(toolkit) or V(cdi).
        - Of the node's health, V(ecc), V(row-remap), V(recovery), V(xid), V(pcie), V(nvlink), V(rdma), V(gpudirect),
          V(health) or V(cuda).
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
hardware_faults:
  description: The names of the failed checks for which the hardware is at fault, so that a rollback would not help.
  returned: when a check fails
  type: list
  elements: str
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
            "versions": {"type": "dict"},
            "gpus": {"type": "raw"},
            "extra_modules": {"type": "list", "elements": "str", "default": []},
            "baseline": {"type": "bool", "default": False},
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
