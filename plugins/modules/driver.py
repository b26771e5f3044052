#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: driver
short_description: Install, switch and pin the NVIDIA driver
version_added: 1.0.0
description:
  - Brings every package of the driver to one version in one transaction, and pins them all to that version. Fabric
    Manager, NSCQ and IMEX move with it. Kernel headers are added, and nouveau is blacklisted.
  - The transaction is simulated first and checked by the versions that it resolves to. It is refused where headers or
    a matching Fabric Manager are not offered, Secure Boot would reject the module, a package is held by the site, or
    other software would be removed.
  - The kernel module is compiled before any package changes, in a sandbox, for each kernel that needs it. A driver
    that does not compile, or whose signature Secure Boot would reject, is refused with the working one untouched. With
    O(download_only) this runs at the lowest priority and with bounded memory, and the later install compiles nothing.
  - Options that are set for a renamed module, such as Debian's C(nvidia-current), are carried over to C(nvidia).
  - Where the version is already installed, it is only pinned, with no restart and no systemd reload. With dnf, the
    first pin installs the versionlock plugin.
  - An edited C(fabricmanager.cfg), C(nvlsm.conf), or IMEX C(config.cfg) or C(nodes_config.cfg) is kept whole. One that
    is as its package shipped it is replaced by the new package's.
  - Where packages change but the loaded driver stays, as when Fabric Manager is moved to the driver's version, the
    driver's enabled services are started.
  - The DKMS modules nvidia-fs, gdrdrv and nv_peer_mem are rebuilt for the new driver and the kernel that boots next.
    The task fails if one that is loaded does not build.
  - Never reboots. Replacing the driver disturbs running GPU workloads, so drain the node first.
  - Canonical's prebuilt modules for a later kernel exist only for its newest driver version. Before such a node reboots
    into a new kernel, run M(gpufleet.rollout.driver) again with that version.
  - Refuses a node whose driver came from the C(.run) installer or is run by the GPU Operator.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.rollout.packages
  - gpufleet.rollout.packages.repository
options:
  version:
    description:
      - A branch, like V(580) or V(R580), or an exact version in quotes.
      - A branch keeps an installed version of that branch, and otherwise takes the newest. Omit it to pin what is
        installed.
    type: raw
  flavor:
    description:
      - The kernel module flavour. One that cannot drive the node's GPUs is refused.
      - V(auto) chooses from the GPUs and the branch, and keeps the flavour of a driver that stays as it is.
    type: str
    choices: [auto, open, proprietary]
    default: auto
  source:
    description:
      - V(nvidia) is NVIDIA's repository, V(distro) Canonical's C(-server) packages.
      - V(keep) is V(distro) on an Ubuntu node that has Canonical's driver, and V(nvidia) everywhere else.
    type: str
    choices: [keep, nvidia, distro]
    default: keep
  cdmm:
    description:
      - On Grace systems, whether the driver manages GPU memory (CDMM) or the kernel does (NUMA). Others ignore it.
      - Unset keeps the mode in use, also where the new branch has another default.
    type: bool
  package_names:
    description:
      - Replaces lists of driver package names. The lists are C(common), C(open), C(proprietary), C(prebuilt_open),
        C(prebuilt_proprietary), C(optional), C(nvswitch), C(nvlink5), C(nvlink5_optional) and C(imex).
      - An entry like C(nvidia-dkms-{branch}-open|nvidia-dkms-open) takes the first name that is offered at the
        driver's version. C({kernel}) stands for the kernel that boots next.
    type: dict
  kernel_modules:
    description:
      - Whether the modules are built on the node, or are the signed ones of Canonical or, on RHEL, of NVIDIA.
      - V(auto) keeps whichever is installed. With Canonical's packages it takes V(prebuilt) on a node that has no
        driver, or whose Secure Boot would reject a local build.
    type: str
    choices: [auto, dkms, prebuilt]
    default: auto
  precompile:
    description:
      - Whether to compile the kernel module before the packages change. It takes overlay mounts and 1 GiB of memory.
      - If V(false), the package compiles it while it is installed, after the old module has been removed.
    type: bool
    default: true
  matrix_overlay:
    description: Additions to the compatibility matrix, which says what modules and branches each GPU takes.
    type: dict
attributes:
  check_mode:
    description: Resolves and simulates through temporary package lists.
    support: full
  diff_mode:
    description: Shows the packages, pins and module settings that change.
    support: full
seealso:
  - module: gpufleet.rollout.boot_check
"""

EXAMPLES = r"""
- name: Download and compile R580 while the node still serves
  gpufleet.rollout.driver:
    version: 580
    download_only: true
  become: true
  register: staged

- name: Install it, once the node is drained
  gpufleet.rollout.driver:
    version: "{{ staged.version }}"
    flavor: "{{ staged.flavor }}"
    offline: true
  become: true

- name: Install an exact version from a mirror
  gpufleet.rollout.driver:
    version: "580.178.04"
    repository:
      url: https://mirror.example.com/cuda/repos
  become: true
"""

RETURN = r"""
version:
  description: The exact version that O(version) resolved to.
  returned: success
  type: str
  sample: 580.178.04
previous:
  description: The exact version that was installed before, or null.
  returned: success
  type: str
flavor:
  description: V(open) or V(proprietary).
  returned: success
  type: str
source:
  description: V(nvidia) or V(distro).
  returned: success
  type: str
packages:
  description: The driver's packages after the change, with their versions.
  returned: success
  type: dict
dropped:
  description: Driver packages that are removed with no successor. A warning names them too.
  returned: success
  type: list
  elements: str
compiled:
  description: The kernels for which this call compiled the module ahead of the installation.
  returned: success
  type: list
  elements: str
reboot_required:
  description: Whether the loaded driver differs from the installed one. It stays true on later calls until the reboot.
  returned: success
  type: bool
reasons:
  description: Why a reboot is required.
  returned: success
  type: list
  elements: str
package_seconds:
  description: Time spent inside the package manager.
  returned: success
  type: float
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.driver.install import ensure_driver
from ..module_utils.node.host import Host
from ..module_utils.node.packages import COMMON_ARGUMENTS, REPOSITORY_OPTIONS, require_package_manager
from ..module_utils.node.packages.delivery import Mode
from ..module_utils.node.steps import exclusive_unless_checking
from ..module_utils.node.system import System
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **COMMON_ARGUMENTS,
            "version": {"type": "raw"},
            "flavor": {"type": "str", "choices": ["auto", "open", "proprietary"], "default": "auto"},
            "source": {"type": "str", "choices": ["keep", "nvidia", "distro"], "default": "keep"},
            "cdmm": {"type": "bool"},
            "kernel_modules": {"type": "str", "choices": ["auto", "dkms", "prebuilt"], "default": "auto"},
            "precompile": {"type": "bool", "default": True},
            "package_names": {"type": "dict"},
            "repository": {"type": "dict", "options": REPOSITORY_OPTIONS},
            "matrix_overlay": {"type": "dict"},
        },
        supports_check_mode=True,
    )

    def work() -> dict[str, Any]:
        system, params = System(Host.of(module)), module.params
        packages = require_package_manager(system.host, system.os, params["lock_timeout"])
        with exclusive_unless_checking(system.host, module.check_mode):
            result = ensure_driver(system, packages, params, Mode.of(params, module.check_mode))
        for note in result.pop("notes"):
            module.warn(note)
        if result["dropped"]:
            dropped = ", ".join(result["dropped"])
            module.warn(f"Driver {result['version']} has no successor for {dropped}, so the change removes them.")
        return result

    run_module(module, work)


if __name__ == "__main__":
    main()
