#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: node_info
short_description: Read a GPU node's hardware, driver, container runtime, toolkit and CDI state
version_added: 1.0.0
description:
  - Reads everything that an audit or a plan needs in one call. It writes nothing, loads no kernel module and
    refreshes no package index.
  - Works when the driver is absent, mismatched or hanging. GPUs come from PCI data, and C(nvidia-smi) gets 30 seconds.
  - Where C(nvidia_uvm) is loaded already, it initialises CUDA in a process of its own, which gets 60 seconds and takes
    no GPU memory.
  - A section that cannot be read comes back empty and is named under RV(node.problems). The module does not fail.
  - Registry credentials in containerd's config are redacted before they leave the node.
author: gpufleet.rollout maintainers (@gpufleet)
options: {}
attributes:
  check_mode:
    description: Runs the same in check mode.
    support: full
  diff_mode:
    description: Changes nothing, so has no diff.
    support: N/A
notes:
  - Use C(become). Without root, the runtime's socket and the rollback journal cannot be read.
"""

EXAMPLES = r"""
- name: Read the node
  gpufleet.rollout.node_info:
  become: true
  register: info

- name: Say why a reboot is required
  ansible.builtin.debug:
    var: info.node.reboot.reasons
  when: info.node.reboot.owed
"""

RETURN = r"""
node:
  description: The node. Versions are upstream's, without epoch or packaging suffix, and null means absent.
  returned: success
  type: dict
  contains:
    schema:
      description: Version of this structure.
      type: int
      sample: 1
    hostname:
      description: The kernel's host name.
      type: str
    boot_id:
      description: Changes with every boot. Kubernetes shows it as C(status.nodeInfo.bootID).
      type: str
    os:
      description: C(id), C(version), C(codename), C(name), C(family), C(arch) and C(glibc).
      type: dict
    kernel:
      description: The C(running) kernel, and the one that the boot loader starts C(next).
      type: dict
    cgroup_version:
      description: V(1) or V(2).
      type: int
    selinux:
      description: V(enforcing), V(permissive) or V(disabled).
      type: str
    secure_boot:
      description: Whether Secure Boot is on. Null where the firmware does not say.
      type: bool
    package_manager:
      description: V(apt), V(dnf) or null.
      type: str
    packages_interrupted:
      description: Whether a package transaction was interrupted.
      type: bool
    broken_packages:
      description: The packages that it left half installed. Absent where no transaction was interrupted.
      type: list
      elements: str
    planned_rollout:
      description: The C(rollout) and C(target) of the newest rollout that was to change the node. Absent once it has.
      type: dict
    gpus:
      description:
        - Each physical GPU, with C(address), C(device_id), C(subsystem_id), C(numa_node) and C(bound_driver).
        - With a working driver also C(model), C(uuid), C(mig_mode), C(mig_pending), C(mig_instances) and C(fabric).
        - One that is lost has C(error), with what C(nvidia-smi) says of it.
      type: list
      elements: dict
    gpu_holders:
      description:
        - The processes that have a GPU open. C(listed) has up to 20, each with C(pod) or C(unit), the C(command) name,
          a C(pid) and the addresses of its C(gpus).
        - The search takes at most 0.3 seconds and looks at each process's first 1024 files. C(complete) is false
          where time ran out, a process could not be read, or there are more than are listed.
      type: dict
    health:
      description:
        - C(gpus) has each GPU's ECC counts, row remaps, recovery action, PCIe width and active NVLinks. A number that
          the GPU does not report is null.
        - Also the RDMA C(ports), the fatal C(xids) since the boot, the C(unloaded_modules) of GPUDirect that are listed
          for boot, what was C(unreadable), and C(cuda_error) if CUDA does not start.
      type: dict
    health_baseline:
      description:
        - The C(gpus) and C(ports) as they were when the node was last staged. Absent if it never was.
        - C(held) says that it has failed verification since.
      type: dict
    nvswitch:
      description: Whether the node has NVSwitches.
      type: bool
    nvlink5:
      description: Whether the node has an NVLink 5 fabric.
      type: bool
    fabric_partitioned:
      description: Whether Fabric Manager runs with C(FABRIC_MODE) 1 or 2, in which idle GPUs are not in the fabric.
      type: bool
    smi_unreadable:
      description: The lines that C(nvidia-smi) printed and that could not be parsed.
      type: list
      elements: str
    kubelet:
      description: C(running), C(runs_pods), the runtime's C(endpoint) and C(cgroup_driver).
      type: dict
    driver:
      description: The driver as C(loaded), C(on_disk), in C(libraries) and as C(installed), with its owner and pins.
      type: dict
    containerd:
      description: The containerd that the kubelet uses, with its owner, source, config files and effective settings.
      type: dict
    crio:
      description: C(version), C(socket) and C(cri_serving), on a CRI-O node.
      type: dict
    toolkit:
      description: The Container Toolkit's packages and pins. C(version) is that of the oldest package.
      type: dict
    cdi:
      description:
        - The C(specs) with reasons why each is stale, C(duplicates), C(survives_reboot) and C(current).
        - Also C(refresh_failed), if the toolkit's refresh unit failed when the node booted.
      type: dict
    reboot:
      description: C(owed) says whether a reboot is required, and C(reasons) says why.
      type: dict
    journal:
      description: The record that M(gpufleet.rollout.node_journal) keeps, or null.
      type: dict
    problems:
      description: What could not be read, each with C(component) and C(message).
      type: list
      elements: dict
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.host import Host
from ..module_utils.node.inventory import node_facts
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(argument_spec={}, supports_check_mode=True)
    run_module(module, lambda: {"node": node_facts(Host.of(module), is_root=os.geteuid() == 0)})


if __name__ == "__main__":
    main()
