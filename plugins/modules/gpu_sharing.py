#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_sharing
short_description: Select the device plugin config and the MIG layout of nodes
version_added: 1.0.0
description:
  - Sets the labels that the GPU Operator's device plugin and MIG manager follow, then waits until each node offers the
    expected resources. A C(success) that the MIG manager left from an earlier layout does not count.
  - A MIG layout changes only on a node that is cordoned and has no GPU pods.
  - The configs and layouts must exist; see M(gpufleet.rollout.gpu_operator). The C(stack) playbook does all of this
    from C(rollout_sharing), and checks layouts against the GPUs first.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.rollout.kube
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Shows the labels.
    support: full
options:
  nodes:
    description: The nodes, each with its desired configuration.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The Node.
        type: str
        required: true
      plugin_config:
        description: A key of the device plugin's ConfigMap. An empty string selects the default. If omitted, the node
          keeps its config.
        type: str
      mig_config:
        description: A layout that the MIG manager knows, such as V(all-1g.10gb) or V(all-disabled). If omitted, the
          node keeps its layout.
        type: str
      allocatable:
        description:
          - The exact GPU resources to wait for. If omitted, any GPU resource is enough.
          - Where only O(nodes[].plugin_config) is set, a node that is down or runs no device plugin is not waited for.
        type: dict
  timeout:
    description: How many seconds the wait may go without progress.
    type: int
    default: 900
  under_lease:
    description: Make no more changes, not even a rollback, once this run has lost the Lease of
      M(gpufleet.rollout.cluster_lease).
    type: bool
    default: false
  run_id:
    description: Identifies the run, as in M(gpufleet.rollout.cluster_lease). The default is this playbook run.
    type: str
"""

EXAMPLES = r"""
- name: Cut the eight GPUs of a drained node into seven instances each
  gpufleet.rollout.gpu_sharing:
    nodes:
      - name: gpu1
        mig_config: all-1g.10gb
        allocatable: {nvidia.com/gpu: 56}
  delegate_to: localhost
"""

RETURN = r"""
allocatable:
  description: The GPU resources that each node offers.
  returned: success
  type: dict
  sample: {gpu1: {nvidia.com/gpu: 56}}
mig_failed:
  description: The MIG manager reported a failure. If MIG mode is pending on the node, reboot it and run again.
  returned: when that is why the task failed
  type: bool
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster.client import KUBE_ARGUMENTS
from ..module_utils.cluster.leased import LEASE_ARGUMENTS, LeasedKube
from ..module_utils.cluster.operator.sharing import apply_sharing, read_node_sharing
from ..module_utils.runner import run_module


def main() -> None:
    node = {
        "name": {"type": "str", "required": True},
        "plugin_config": {"type": "str"},
        "mig_config": {"type": "str"},
        "allocatable": {"type": "dict"},
    }
    module = AnsibleModule(
        argument_spec={
            **KUBE_ARGUMENTS,
            **LEASE_ARGUMENTS,
            "nodes": {"type": "list", "elements": "dict", "required": True, "options": node},
            "timeout": {"type": "int", "default": 900},
        },
        supports_check_mode=True,
    )
    params = module.params
    run_module(
        module,
        lambda: apply_sharing(
            LeasedKube(params, module.check_mode),
            [read_node_sharing(item) for item in params["nodes"]],
            params["timeout"],
            module.check_mode,
        ),
    )


if __name__ == "__main__":
    main()
