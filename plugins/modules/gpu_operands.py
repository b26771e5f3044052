#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_operands
short_description: Start the GPU Operator's pods on a drained node, and wait until it offers its GPUs
version_added: 2.0.0
description:
  - Resumes the pods that M(gpufleet.rollout.node_maintenance) has paused. The node stays cordoned.
  - Waits for the driver and toolkit pods, and for the GPUs that the node offered before its drain.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.rollout.kube
attributes:
  check_mode:
    description: Can run in check mode.
    support: partial
    details: Only the resumed pods are reported. Nothing is waited for.
  diff_mode:
    description: Shows the paused operands.
    support: full
options:
  name:
    description: The name of the Node.
    type: str
    required: true
  namespace:
    description: The Operator's namespace.
    type: str
    default: gpu-operator
  replace:
    description:
      - Replace the Operator's outdated pods on the node, starting with the driver pod, and also wait for the validator.
      - The driver pod gets at least 21 minutes. The task fails sooner on the pod's third restart, or when its image
        cannot be
        pulled for two minutes.
    type: bool
    default: false
  gpu_pod:
    description: Run nvidia-smi in a pod that asks for a GPU, through the device plugin or a claim.
    type: bool
    default: false
  timeout:
    description: Seconds for each wait.
    type: int
    default: 600
  under_lease:
    description: Make no more changes once this run has lost the Lease of M(gpufleet.rollout.cluster_lease).
    type: bool
    default: false
  run_id:
    description: Identifies the run, as in M(gpufleet.rollout.cluster_lease). The default is this playbook run.
    type: str
"""

EXAMPLES = r"""
- name: Move a drained node to the Operator's newest driver pod
  gpufleet.rollout.gpu_operands:
    name: "{{ inventory_hostname }}"
    replace: true
    gpu_pod: true
  delegate_to: localhost
"""

RETURN = r"""
cordoned:
  description: Whether the node is cordoned.
  returned: success
  type: bool
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster.client import KUBE_ARGUMENTS
from ..module_utils.cluster.leased import LEASE_ARGUMENTS
from ..module_utils.cluster.operator.node_operands import start_operands
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **KUBE_ARGUMENTS,
            **LEASE_ARGUMENTS,
            "name": {"type": "str", "required": True},
            "namespace": {"type": "str", "default": "gpu-operator"},
            "replace": {"type": "bool", "default": False},
            "gpu_pod": {"type": "bool", "default": False},
            "timeout": {"type": "int", "default": 600},
        },
        supports_check_mode=True,
    )
    run_module(module, lambda: start_operands(module.params, module.check_mode))


if __name__ == "__main__":
    main()
