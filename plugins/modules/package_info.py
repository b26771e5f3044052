#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: package_info
short_description: List the driver, containerd and toolkit versions that a node can install
version_added: 1.0.0
description:
  - Reads the repositories into temporary package lists. The node's own sources, lists and pins stay as they are.
  - Lists only versions whose packages are all offered, with Fabric Manager where the node needs it. A retired branch
    whose packages only install the next one is left out.
  - A repository that cannot be read is reported in the result, and does not fail the task.
author: gpufleet.rollout maintainers (@gpufleet)
options:
  components:
    description: The components to look for, such as V(driver), V(containerd) or V(toolkit). Without it, all of them.
    type: list
    elements: str
  repositories:
    description:
      - Mirrors, under the keys C(driver), C(toolkit), C(docker), C(containerd_tarball) and C(runc).
      - Each is like O(gpufleet.rollout.driver#module:repository).
    type: dict
  driver_flavor:
    description: The kernel module flavour that a version must have. V(auto) takes either.
    type: str
    choices: [auto, open, proprietary]
    default: auto
  driver_source:
    description: As O(gpufleet.rollout.driver#module:source).
    type: str
    choices: [keep, nvidia, distro]
    default: keep
  package_names:
    description:
      - Replaces lists of driver package names. The lists are C(common), C(open), C(proprietary), C(prebuilt_open),
        C(prebuilt_proprietary), C(optional), C(nvswitch), C(nvlink5), C(nvlink5_optional) and C(imex).
      - An entry like C(nvidia-dkms-{branch}-open|nvidia-dkms-open) takes the first name that is offered at the
        driver's version. C({version}) stands for that version, C({kernel}) for the kernel that boots next, and
        C({server}) for C(-server) unless the node has Canonical's plain packages.
    type: dict
  kernel_modules:
    description:
      - Whether the modules are built on the node, or are the signed ones of Canonical or, on RHEL, of NVIDIA.
      - V(auto) keeps whichever is installed. With Canonical's packages it takes V(prebuilt) on a node that has no
        driver, or whose Secure Boot would reject a local build.
    type: str
    choices: [auto, dkms, prebuilt]
    default: auto
  containerd_version:
    description: The minor or exact version to look for among the release tarballs, which have no index.
    type: raw
attributes:
  check_mode:
    description: Never changes anything.
    support: full
  diff_mode:
    description: There is nothing to show.
    support: none
"""

EXAMPLES = r"""
- name: See which drivers the mirror has for this node
  gpufleet.rollout.package_info:
    components: [driver]
    repositories:
      driver:
        url: https://mirror.example.com/cuda/repos
  become: true
  register: found
"""

RETURN = r"""
offers:
  description:
    - For each component, C(versions) has the installable versions by source, oldest first.
    - C(source) is the one that would be used, and C(errors) says why a source could not be read.
    - C(restorable) says whether what is installed now can be saved for a rollback. A package that is in no
      repository is rebuilt from its installed files.
    - For the driver, C(losses) has by source and version the installed packages that nothing would replace.
      M(gpufleet.rollout.driver) refuses such a version. Versions that lose nothing are left out.
  returned: success
  type: dict
  sample:
    driver:
      versions: {nvidia: [580.178.04, 595.91.07]}
      source: nvidia
      restorable: true
      errors: {}
      losses: {nvidia: {595.91.07: ["libcuda1:i386"]}}
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.host import Host
from ..module_utils.node.offers import read_offers
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "components": {"type": "list", "elements": "str"},
            "repositories": {"type": "dict"},
            "driver_flavor": {"type": "str", "choices": ["auto", "open", "proprietary"], "default": "auto"},
            "driver_source": {"type": "str", "choices": ["keep", "nvidia", "distro"], "default": "keep"},
            "kernel_modules": {"type": "str", "choices": ["auto", "dkms", "prebuilt"], "default": "auto"},
            "package_names": {"type": "dict"},
            "containerd_version": {"type": "raw"},
        },
        supports_check_mode=True,
    )

    def work() -> dict[str, Any]:
        return {"offers": read_offers(Host.of(module), module.params)}

    run_module(module, work)


if __name__ == "__main__":
    main()
