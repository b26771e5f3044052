#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_info
short_description: Read a cluster's nodes, drain forecast, add-ons and GPU Operator
version_added: 1.0.0
description:
  - Reads what an upgrade needs to know of a Kubernetes cluster, in pages, and changes nothing.
  - It fails if the cluster or its nodes cannot be read. Any other part that cannot be read is listed in
    RV(cluster.problems), and the rest is still returned.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.rollout.kube
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Changes nothing, so there is no diff.
    support: N/A
options:
  gather:
    description: The parts to read. The others are returned empty.
    type: list
    elements: str
    choices:
      nodes: Each node's state, versions, GPUs and cordon.
      drain: The nodes, their pod counts, and what would block each GPU node's drain. Reads every running pod.
      addons: The versions of cert-manager, Cilium, Calico, ingress-nginx and NVIDIA's device plugin.
      operator: The GPU Operator and its effective components.
      workloads: Like V(operator), plus the workloads that use GPUs in the current mode. A mode change needs them.
      rollout: Whether a rollout is running or paused. Left out without permission to read the Lease.
    default: [nodes, drain, addons, operator]
  nodes:
    description:
      - Names or addresses of hosts to treat as GPU nodes, whatever their labels and capacity.
      - Other nodes count if they have an C(nvidia.com/*) capacity, an NVIDIA GPU label or a ResourceSlice of NVIDIA's.
    type: list
    elements: str
    default: []
  wait_selector:
    description: A label selector for pods that the drain will wait for. They are not forecast as blockers.
    type: str
notes:
  - The forecast assumes that only one node is drained, and that the PodDisruptionBudgets stay as they are now.
  - V(no-room) considers free GPUs, node selectors, required node affinity and taints. It leaves out CPU, memory,
    volumes,
    pod affinity, preemption, autoscaling and a claim's device selectors.
seealso:
  - module: gpufleet.rollout.node_maintenance
"""

EXAMPLES = r"""
- name: Read the cluster
  gpufleet.rollout.cluster_info:
    gather: [drain]
    nodes: "{{ groups['gpu_nodes'] }}"
  delegate_to: localhost
  run_once: true
  register: found

- name: Show what would block this node's drain
  ansible.builtin.debug:
    msg: "{{ found.cluster.drain[inventory_hostname] | default([]) }}"
"""

RETURN = r"""
cluster:
  description: The cluster as it is.
  returned: success
  type: dict
  contains:
    schema:
      description: The version of this layout.
      type: int
      sample: 1
    uid:
      description: The UID of the C(kube-system) namespace, which identifies the cluster.
      type: str
    server:
      description: The API server's address.
      type: str
    kubernetes:
      description: The API server's version.
      type: str
      sample: 1.36.5
    nodes:
      description:
        - Every node, by name.
        - C(cordon) is set if this collection cordoned the node. Otherwise someone else cordoned an unschedulable node.
        - C(cordon.waiting) is true while the cordon only lets jobs finish, and nothing has been evicted or changed.
        - C(stale_mark) is true if this collection cordoned the node and someone else uncordoned it. If the node had
          failed, C(stale_failure) says why.
        - C(deferred) says since when and why the node's drain has been blocked.
        - C(devices) counts the GPUs in its ResourceSlices, where it has any.
        - C(pods) and C(gpu_pods) count what a drain would evict, and are 0 unless O(gather) has V(drain).
      type: dict
      sample:
        gpu1:
          name: gpu1
          boot_id: 6f1c2a9e-0b1d-4c53-9a57-3d2f8e7b4c10
          addresses: [192.0.2.11, gpu1]
          ready: true
          unschedulable: false
          cordon: null
          stale_mark: false
          deferred: null
          gpu_node: true
          labels: {nvidia.com/gpu.present: "true"}
          allocatable: {nvidia.com/gpu: 8}
          kubelet: 1.36.5
          runtime: containerd://2.3.4
          os_image: Ubuntu 24.04.3 LTS
          pods: 5
          gpu_pods: 2
    drain:
      description:
        - By GPU node, the pods that would block a drain. Nodes that would drain freely are left out.
        - C(kind) is V(budget) if a PodDisruptionBudget refuses the eviction, V(several-budgets) if more than one
          matches the pod, V(job), V(bare-pod), V(empty-dir), or V(no-room) for a GPU pod that can be evicted but has
          nowhere else to run.
      type: dict
      sample:
        gpu1: [{kind: budget, pod: serving/llm-0, budgets: [serving/llm]}]
    workloads:
      description:
        - What runs on the GPU nodes, without the pods that stay through a drain. Read with V(drain).
        - C(job) and C(selected) say that it is a job, or matches O(wait_selector). The counts are by node.
      type: list
      elements: dict
      sample: [{name: Job/ml/train, job: true, selected: false, pods: {gpu1: 1}, gpus: {gpu1: 8}}]
    rollout:
      description: As C(rollout) of M(gpufleet.rollout.cluster_control). Read with V(rollout).
      type: dict
    addons:
      description: Each add-on's version by name. If one is installed twice, this is the older version.
      type: dict
      sample: {cilium: 1.19.4}
    operator:
      description: The GPU Operator's version, release, mode and effective components, or null. Holds no Helm values.
      type: dict
    prometheus:
      description: The Prometheus operator's kinds that the cluster serves. Read with V(operator).
      type: list
      elements: str
    problems:
      description: What could not be read, each with C(component) and C(message).
      type: list
      elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster.client import KUBE_ARGUMENTS, connect
from ..module_utils.cluster.info import DEFAULT_PARTS, PARTS, cluster_facts
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **KUBE_ARGUMENTS,
            "gather": {"type": "list", "elements": "str", "choices": list(PARTS), "default": list(DEFAULT_PARTS)},
            "nodes": {"type": "list", "elements": "str", "default": []},
            "wait_selector": {"type": "str"},
        },
        supports_check_mode=True,
    )
    params = module.params
    awaited = (params["wait_selector"] or "").strip()
    run_module(module, lambda: {"cluster": cluster_facts(connect(params), params["gather"], params["nodes"], awaited)})


if __name__ == "__main__":
    main()
