#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: containerd
short_description: Upgrade, pin and configure the containerd that the kubelet uses
version_added: 1.0.0
author: gpufleet.rollout maintainers (@gpufleet)
description:
  - Installs a version of containerd from the distribution, Docker's repository or a release tarball, and pins it.
  - Adds the NVIDIA runtime and turns CDI on. Other settings, imports, comments and what the site set in the unit stay.
    Runtimes of the shims that containerd 2 lacks move to C(io.containerd.runc.v2).
    A change that would lose a setting, or meet another feature that the target no longer has, is refused beforehand.
  - Validates the config with the target binary, restarts containerd and verifies that it serves CRI.
    If it does not, the earlier config is restored.
  - A config that another tool writes, such as k3s or Kubespray, is left alone. A warning says what to set there.
  - Binaries that belong to another package than C(containerd) or C(containerd.io) are never replaced.
  - The module does not drain the node, and does not check that upstream supports the upgrade step. The C(upgrade)
    playbook does both.
requirements:
  - tomlkit on the controller
attributes:
  check_mode:
    description: Resolves the version and shows the edit. Downloads nothing, so the edit is not validated.
    support: full
  diff_mode:
    description: Shows packages, pins and config changes, without registry credentials.
    support: full
extends_documentation_fragment:
  - gpufleet.rollout.packages
options:
  version:
    description:
      - A minor version such as V("2.3"), or an exact version. Put it in quotes.
      - A node whose containerd matches it keeps that version and needs no network. Omit it to keep what is installed.
    type: raw
  source:
    description:
      - Where containerd comes from. Another source than the present one replaces it.
      - On a node without containerd V(keep) means V(distro), or V(docker) on RHEL and its rebuilds.
    type: str
    choices: [keep, distro, docker, tarball]
    default: keep
  checksum:
    description: The tarball's SHA-256. By default it is read from the C(.sha256sum) file beside the tarball.
    type: str
  configure:
    description:
      - With V(false) the NVIDIA runtime and CDI are left alone, and the config has to work as it is.
      - The exceptions are O(migrate_config), and a new minor version under the GPU Operator's toolkit, whose drop-in
        needs the main file at the newest config version.
    type: bool
    default: true
  default_runtime:
    description: Make C(nvidia) the default runtime. V(false) keeps the site's.
    type: bool
    default: false
  migrate_config:
    description:
      - Move every config file to the newest config version that the target reads. No defaults are added.
      - An older containerd cannot read the result.
    type: bool
    default: false
  repositories:
    description: Mirrors. The defaults are upstream's addresses.
    type: dict
    suboptions:
      docker:
        description: Docker's package repository.
        type: dict
        suboptions:
          url:
            description: The repository. C({distro}), C({release}) and C({arch}) are filled in.
            type: str
          key_url:
            description: Its signing key, as a URL, a path on the node or a name relative to the repository.
            type: str
          key_fingerprint:
            description: The fingerprint that the key must have, where a mirror signs with its own.
            type: str
          manage:
            description: With V(false) the site's own sources are used, and none is added.
            type: bool
            default: true
      containerd_tarball:
        description: containerd's release files.
        type: dict
        suboptions:
          url:
            description:
              - A directory that holds C(vVERSION/FILE) as upstream's releases do.
              - Or the tarball's whole address, with C({version}), C({arch}) or C({file}) in it.
            type: str
      runc:
        description: runc's release files. They are used with a tarball, where the node's runc is too old.
        type: dict
        suboptions:
          url:
            description: As for O(repositories.containerd_tarball.url).
            type: str
          version:
            description: The lowest runc to accept, and the one to fetch. By default the one that upstream tests with.
            type: raw
          checksum:
            description: Its SHA-256. By default it is read from C(runc.sha256sum) beside the binary.
            type: str
          manage:
            description: With V(false) runc is left to the site.
            type: bool
            default: true
  edit:
    description: Internal. The action plugin passes the edited config here.
    type: str
"""

EXAMPLES = r"""
- name: Add the NVIDIA runtime and CDI to the installed containerd, and pin it
  gpufleet.rollout.containerd:

- name: Fetch the 2.3 tarball and validate the config with it, while the node still serves
  gpufleet.rollout.containerd:
    version: "2.3"
    source: tarball
    download_only: true

- name: Switch to it once the node is drained
  gpufleet.rollout.containerd:
    version: "2.3"
    source: tarball
    offline: true
"""

RETURN = r"""
version:
  description: The version that is installed, staged or, in check mode, would be.
  returned: success
  type: str
  sample: 2.3.5
previous:
  description: The version that was installed before, if any.
  returned: success
  type: str
  sample: 1.7.24
source:
  description: Where it comes from, or C(embedded) where it is part of a Kubernetes distribution.
  returned: success, except on CRI-O nodes
  type: str
  sample: distro
restarted:
  description: Whether containerd was restarted.
  returned: success, except on CRI-O nodes
  type: bool
findings:
  description: What the review of the config found, as in the C(plan) report. Any error fails the task.
  returned: when the config was reviewed
  type: list
  elements: dict
package_seconds:
  description: Time spent inside the package manager.
  returned: success, except on CRI-O nodes
  type: float
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.node.containerd.converge import converge
from ..module_utils.node.containerd.releases import RELEASE_OPTIONS
from ..module_utils.node.host import Host
from ..module_utils.node.packages import COMMON_ARGUMENTS, REPOSITORY_OPTIONS
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **COMMON_ARGUMENTS,
            "version": {"type": "raw"},
            "source": {"type": "str", "choices": ["keep", "distro", "docker", "tarball"], "default": "keep"},
            "checksum": {"type": "str"},
            "configure": {"type": "bool", "default": True},
            "default_runtime": {"type": "bool", "default": False},
            "migrate_config": {"type": "bool", "default": False},
            "repositories": {
                "type": "dict",
                "options": {"docker": {"type": "dict", "options": REPOSITORY_OPTIONS}, **RELEASE_OPTIONS},
            },
            "edit": {"type": "str", "no_log": True},
        },
        supports_check_mode=True,
    )
    run_module(module, lambda: converge(Host.of(module), module.params, module.check_mode))


if __name__ == "__main__":
    main()
