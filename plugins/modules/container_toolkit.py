#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: container_toolkit
short_description: Install and pin the NVIDIA Container Toolkit
version_added: 1.0.0
description:
  - Brings the toolkit's four packages to one version in one transaction, and pins them to that version. The repository
    is added with its key, unless the node lists it already.
  - Adds a udev rule that links the GPU devices in C(/dev/char) at boot. Without those links, a systemd reload takes
    the GPUs away from running containers.
  - Where the version is already installed, it is only pinned. Otherwise the packages reload systemd, so drain first.
  - Refuses a version below 1.20.0, and a node whose toolkit is run by the GPU Operator.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.rollout.packages
  - gpufleet.rollout.packages.repository
options:
  version:
    description:
      - A minor version, like V("1.20"), or an exact version, in quotes.
      - A minor version keeps an installed version that matches it, and otherwise takes the newest that does.
    type: raw
    required: true
attributes:
  check_mode:
    description: Resolves and simulates through temporary package lists.
    support: full
  diff_mode:
    description: Shows the packages and pins that change.
    support: full
seealso:
  - module: gpufleet.rollout.containerd
  - module: gpufleet.rollout.cdi
"""

EXAMPLES = r"""
- name: Install the newest 1.20
  gpufleet.rollout.container_toolkit:
    version: "1.20"
  become: true

- name: Take it from the sources that the node already has
  gpufleet.rollout.container_toolkit:
    version: "1.20.0"
    repository:
      manage: false
  become: true
"""

RETURN = r"""
version:
  description: The exact version that O(version) resolved to.
  returned: success
  type: str
  sample: 1.20.0
previous:
  description: The version of the oldest toolkit package before, or null.
  returned: success
  type: str
packages:
  description: The toolkit's packages after the change, with their versions.
  returned: success
  type: dict
package_seconds:
  description: Time spent inside the package manager.
  returned: success
  type: float
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.host import Host
from ..module_utils.node.packages import COMMON_ARGUMENTS, REPOSITORY_OPTIONS, require_package_manager
from ..module_utils.node.packages.delivery import Mode
from ..module_utils.node.steps import exclusive_unless_checking
from ..module_utils.node.system import os_facts
from ..module_utils.node.toolkit import ensure_toolkit, toolkit_repository
from ..module_utils.runner import run_module
from ..module_utils.version import parse_version


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **COMMON_ARGUMENTS,
            "version": {"type": "raw", "required": True},
            "repository": {"type": "dict", "options": REPOSITORY_OPTIONS},
        },
        supports_check_mode=True,
    )

    def work() -> dict[str, Any]:
        host, params = Host.of(module), module.params
        wanted, os = parse_version(params["version"], "version"), os_facts(host)
        packages = require_package_manager(host, os, params["lock_timeout"])
        repository = toolkit_repository(os, params["repository"])
        with exclusive_unless_checking(host, module.check_mode):
            return ensure_toolkit(host, packages, wanted, repository, Mode.of(params, module.check_mode))

    run_module(module, work)


if __name__ == "__main__":
    main()
