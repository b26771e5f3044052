# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  download_only:
    description:
      - Resolve, simulate, download and check, without changing the running system. Safe on a node that runs workloads.
      - The packages wait in C(/var/cache/gpufleet-rollout) for a call with O(offline).
    type: bool
    default: false
  offline:
    description: Use only what a call with O(download_only) has staged, and no network.
    type: bool
    default: false
  lock_timeout:
    description: Seconds to wait for another process that is using the package manager.
    type: int
    default: 600
"""

    REPOSITORY = r"""
options:
  repository:
    description:
      - Where the packages come from. The default is NVIDIA's repository. An entry that the node already has for the
        same address is reused. Signatures are always checked.
    type: dict
    suboptions:
      url:
        description:
          - A mirror, as an http, https or file URL. NVIDIA's layout is added to it, C({distro}/{arch}) for the driver
            and C(stable/{format}/{arch}) for the toolkit, unless it has a placeholder or ends in the architecture.
          - For the driver, C({distro}) stands for a name like C(ubuntu2404), and C({arch}) for C(x86_64) or C(sbsa).
          - For the toolkit, C({format}) stands for C(deb) or C(rpm), and C({arch}) for that format's architecture.
        type: str
      key_url:
        description: The signing key, as a URL or a path on the node. The default is where NVIDIA's layout has it.
        type: str
      key_fingerprint:
        description: The full fingerprint that the key must have. The default is that of NVIDIA's key.
        type: str
      manage:
        description: V(false) adds no source, and takes the packages from those that the node has.
        type: bool
        default: true
"""
