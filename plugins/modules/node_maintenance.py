#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: node_maintenance
short_description: Cordon and drain a GPU node, and uncordon it when its GPUs are back
version_added: 1.0.0
description:
  - Takes a Kubernetes node out of service through the Eviction API, so that PodDisruptionBudgets are always respected.
  - It records its cordon in the Node annotation C(rollout.gpufleet.io/cordon), and never removes anyone else's cordon.
    All progress is kept in that annotation, so each state can be run again after a crash. The module waits out a
    restart of the API server, and records Events on the Node.
  - A drain first checks O(boot_id), and stops if a pod matches several PodDisruptionBudgets or needs a consent that was
    not given. Then it cordons the node. It waits for the pods of O(wait_for), for jobs, and for any PodDisruptionBudget
    that allows no eviction although all its pods are healthy.
  - Next it pauses the GPU Operator's pods on the node (its operands). It evicts the pods that a PodDisruptionBudget
    covers, then the others, and last pauses the DRA driver.
  - If a drain is blocked, the node goes back into service, and the annotation C(rollout.gpufleet.io/deferred) says why
    and since when. A node that an earlier run had drained stays cordoned instead, because it may be half changed.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.rollout.kube
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Nothing is waited for. Pods that a PodDisruptionBudget protects right now are listed in RV(blockers).
  diff_mode:
    description: Shows the cordon, the paused operands and the evicted pods.
    support: full
options:
  name:
    description: The name of the Node.
    type: str
    required: true
  state:
    description: Where the node should be in its maintenance.
    type: str
    choices:
      cordoned: Cordoned, so that its jobs can finish. Nothing is evicted. A node that cannot be drained is not
        cordoned.
      drained: Cordoned, with its operands paused and only DaemonSet and static pods left.
      resumed: Still cordoned, with its operands restored.
      released: Operands restored, and uncordoned once it is Ready with the GPUs that it had before the drain.
      failed: Kept cordoned, with O(reason) recorded. A node that this module did not cordon needs O(cordon).
    default: drained
  boot_id:
    description:
      - The host's present C(/proc/sys/kernel/random/boot_id).
      - V(drained) refuses a Node that reports another boot ID, since it is then a different machine.
        V(released) waits until the Node reports this one.
    type: str
  holder:
    description:
      - Who is doing the maintenance, for the annotation and the Events. By default the user, the controller and the
        process ID.
      - A drain with a new holder takes over the cordon. A task of the earlier holder that is still running then stops.
    type: str
  timeout:
    description: Seconds that the drain may take after the waits for pods, or that V(released) waits for the node.
    type: int
    default: 600
  force:
    description: Consent to evict pods that no controller will replace. It never bypasses a PodDisruptionBudget.
    type: bool
    default: false
  evict_jobs:
    description:
      - Consent to evict jobs, which are otherwise awaited. A job is a GPU pod that runs to completion, or any pod
        annotated C(cluster-autoscaler.kubernetes.io/safe-to-evict=false) or C(karpenter.sh/do-not-disrupt=true).
      - All pods of a JobSet, or of a Kubeflow, Volcano or Kueue job, count too, even those without a GPU.
    type: bool
    default: false
  job_timeout:
    description:
      - Seconds to wait for jobs on the cordoned node. Those that still run then block the drain.
      - With V(0) they block it before the cordon.
    type: int
    default: 3600
  wait:
    description:
      - V(false) leaves a node with jobs, or with pods of O(wait_for), cordoned and returns RV(waiting). Run the task
        again when they have ended.
    type: bool
    default: true
  time_limit:
    description: Seconds after which every wait of the drain ends. With V(0) or less the drain is blocked at once.
    type: int
  delete_emptydir_data:
    description: Consent to evict pods with C(emptyDir) volumes on disk, whose data is lost. An C(emptyDir) in memory
      needs no consent.
    type: bool
    default: false
  wait_for:
    description: Pods, such as training jobs, that may finish on the cordoned node before anything is disturbed.
    type: dict
    suboptions:
      selector:
        description: A label selector, as for C(kubectl --selector). Without one nothing is waited for.
        type: str
      timeout:
        description: Seconds to wait.
        type: int
        default: 3600
      on_timeout:
        description: What becomes of pods that are still running then.
        type: str
        choices:
          block: They block the drain.
          evict: They are evicted like any other pod, also if they are jobs.
        default: block
  defer:
    description:
      - Return RV(deferred) instead of failing when the drain is blocked and the node is back in service, or when
        someone else has cordoned it.
    type: bool
    default: false
  allocatable:
    description:
      - The exact counts that V(released) waits for, instead of at least the earlier ones. For a change of MIG or
        sharing.
      - With O(recheck) or O(cordon), the RV(allocatable) of the first drain, in case the Node has lost its annotation.
      - Keys are C(nvidia.com/*) resources, or C(gpu.nvidia.com) for the devices in the node's ResourceSlices.
    type: dict
  pause_operands:
    description:
      - V(false) leaves the GPU Operator's pods running, until a drain with O(recheck) pauses them.
      - A paused pod comes back in its newest version, which may not work on a node that was not upgraded after all.
    type: bool
    default: true
  recheck:
    description:
      - With O(state=drained), the node was drained earlier in this maintenance and may be half changed. If someone
        has
        uncordoned it, or its Node has registered anew, it is cordoned and drained again. It is never uncordoned.
      - A Node that has been deleted is given 30 s to register, and then counts as empty.
    type: bool
    default: false
  cordon:
    description: With O(state=failed), also cordon a node that this module had not cordoned. No pod is evicted.
    type: bool
    default: false
  under_lease:
    description: Make no more changes once this run has lost the Lease of M(gpufleet.rollout.cluster_lease).
    type: bool
    default: false
  run_id:
    description: Identifies the run, as in M(gpufleet.rollout.cluster_lease). The default is this playbook run.
    type: str
  rollout:
    description: The ID of the rollout that cordons the node, as given to M(gpufleet.rollout.node_journal).
    type: str
  reason:
    description: Why the node failed.
    type: str
notes:
  - C(kubectl cordon) on a node that is cordoned already sends nothing, so it cannot keep this module from uncordoning
    the node.
    To take a cordon over, remove the annotation, or uncordon the node and cordon it again.
seealso:
  - module: gpufleet.rollout.cluster_info
"""

EXAMPLES = r"""
- name: Drain the node, after giving training jobs two hours
  gpufleet.rollout.node_maintenance:
    name: "{{ inventory_hostname }}"
    state: drained
    wait_for:
      selector: workload=training
      timeout: 7200
    delete_emptydir_data: true
  delegate_to: localhost

- name: Reboot
  ansible.builtin.reboot:
  become: true

- name: Read the new boot ID
  ansible.builtin.slurp:
    src: /proc/sys/kernel/random/boot_id
  register: boot

- name: Uncordon the node once its GPUs are back
  gpufleet.rollout.node_maintenance:
    name: "{{ inventory_hostname }}"
    state: released
    boot_id: "{{ boot.content | b64decode }}"
  delegate_to: localhost
"""

RETURN = r"""
cordoned:
  description: Whether the node is cordoned now, by anyone.
  returned: success, or when the drain is blocked or the node is not back
  type: bool
deferred:
  description: Whether the drain was given up and the node must not be changed. C(msg) then says why.
  returned: when O(state=drained)
  type: bool
waiting:
  description: Whether the node was only cordoned, by O(state=cordoned) or O(wait=false), and must not be changed yet.
  returned: when O(state=drained) or O(state=cordoned)
  type: bool
awaited:
  description: The jobs' pods and those of O(wait_for) that were, or have to be, waited for, as C(namespace/name).
  returned: when O(state=drained) or O(state=cordoned)
  type: list
  elements: str
blockers:
  description:
    - The pods that block the drain, each with C(kind), C(pod) and C(budgets).
    - C(kind) is V(budget), V(several-budgets), V(job), V(bare-pod), V(empty-dir), V(still-running), V(terminating)
      or V(refused).
  returned: when O(state=drained)
  type: list
  elements: dict
  sample: [{kind: budget, pod: serving/llm-0, budgets: [serving/llm]}]
evicted:
  description: The pods that were evicted, as C(namespace/name).
  returned: when O(state=drained)
  type: list
  elements: str
allocatable:
  description: The counts of GPU resources that the node had before the drain.
  returned: when O(state=drained)
  type: dict
gpu_holders:
  description:
    - Pods that stay on the drained node, such as a DaemonSet's, and request, claim or are shown GPUs.
    - They keep the driver in use until a reboot.
  returned: when O(state=drained)
  type: list
  elements: str
drain_seconds:
  description: How long the drain took, without RV(wait_seconds).
  returned: when O(state=drained) succeeds
  type: float
wait_seconds:
  description: How long it waited for the pods in RV(awaited), or for the node to be back.
  returned: when O(state=drained) or O(state=released) succeeds
  type: float
cordoned_seconds:
  description: How long the node was cordoned by this module, across runs. 0 if it was not.
  returned: when O(state=released) succeeds
  type: int
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster.client import KUBE_ARGUMENTS
from ..module_utils.cluster.leased import LEASE_ARGUMENTS
from ..module_utils.cluster.maintenance import maintain
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **KUBE_ARGUMENTS,
            "name": {"type": "str", "required": True},
            "state": {
                "type": "str",
                "choices": ["cordoned", "drained", "resumed", "released", "failed"],
                "default": "drained",
            },
            "boot_id": {"type": "str"},
            "holder": {"type": "str"},
            "timeout": {"type": "int", "default": 600},
            "force": {"type": "bool", "default": False},
            "evict_jobs": {"type": "bool", "default": False},
            "job_timeout": {"type": "int", "default": 3600},
            "wait": {"type": "bool", "default": True},
            "time_limit": {"type": "int"},
            "delete_emptydir_data": {"type": "bool", "default": False},
            "wait_for": {
                "type": "dict",
                "options": {
                    "selector": {"type": "str"},
                    "timeout": {"type": "int", "default": 3600},
                    "on_timeout": {"type": "str", "choices": ["block", "evict"], "default": "block"},
                },
            },
            "defer": {"type": "bool", "default": False},
            "allocatable": {"type": "dict"},
            "pause_operands": {"type": "bool", "default": True},
            "recheck": {"type": "bool", "default": False},
            "cordon": {"type": "bool", "default": False},
            **LEASE_ARGUMENTS,
            "rollout": {"type": "str"},
            "reason": {"type": "str"},
        },
        supports_check_mode=True,
    )
    run_module(module, lambda: maintain(module.params, module.check_mode, module.warn))


if __name__ == "__main__":
    main()
