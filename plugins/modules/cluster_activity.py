#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_activity
short_description: Internal. Read what the scheduler needs, and publish its progress
version_added: 2.0.0
description:
  - A rollout polls the cluster with this module while it upgrades nodes. The module may change in any release.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.rollout.kube
options:
  nodes:
    description: Names of Nodes to treat as GPU nodes, whatever their labels and capacity.
    type: list
    elements: str
    default: []
  labels:
    description: The Node labels to return.
    type: list
    elements: str
    default: []
  pods_on:
    description: The Nodes whose pods to read. By default all GPU nodes.
    type: list
    elements: str
  selectors:
    description: Label selectors of pods to wait for.
    type: list
    elements: str
    default: []
  progress:
    description: Text to publish on the Lease, if this run holds it. An empty string removes it.
    type: str
  holder:
    description: As for M(gpufleet.rollout.cluster_lease).
    type: str
    required: true
  run_id:
    description: As for M(gpufleet.rollout.cluster_lease).
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Read the GPU nodes and their pods
  gpufleet.rollout.cluster_activity:
    holder: ops
    run_id: one
"""

RETURN = r"""
activity:
  description: The GPU nodes, what runs on them, and what the Lease says.
  returned: success
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster.activity import read_activity
from ..module_utils.cluster.client import KUBE_ARGUMENTS
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **KUBE_ARGUMENTS,
            "nodes": {"type": "list", "elements": "str", "default": []},
            "labels": {"type": "list", "elements": "str", "default": []},
            "pods_on": {"type": "list", "elements": "str"},
            "selectors": {"type": "list", "elements": "str", "default": []},
            "progress": {"type": "str"},
            "holder": {"type": "str", "required": True},
            "run_id": {"type": "str", "required": True},
        },
        supports_check_mode=True,
    )
    run_module(module, lambda: {"activity": read_activity(module.params, module.check_mode)})


if __name__ == "__main__":
    main()
