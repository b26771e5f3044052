#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_scan
short_description: Find what a Kubernetes or add-on upgrade will break
version_added: 1.0.0
description:
  - Reads a live cluster, or manifests on the controller, and names each object that the target versions would break.
  - Checks whether any two pods that share a volume could need different SELinux labels on it, and generates an
    admission policy that refuses such pods.
  - Changes nothing unless O(policy) asks for it. Findings do not fail the task.
  - Supports check mode.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.rollout.kube
requirements:
  - The Python library C(jmespath), on the controller and on the host that runs the task.
options:
  manifests:
    description:
      - Files or directories of YAML or JSON on the controller, to read instead of a cluster.
      - Then neither a cluster nor the C(kubernetes) library is needed.
    type: list
    elements: path
  manifests_exclude:
    description:
      - Glob patterns of files and directories to leave out of O(manifests).
      - A pattern without a slash matches a name at any depth. C(**) stands for any number of directories.
    type: list
    elements: str
  kubernetes:
    description: The Kubernetes version to upgrade to. By default the current one.
    type: raw
  addons:
    description:
      - Versions to upgrade to, by component name, such as C(cilium) or C(cert_manager).
      - With C(driver), the CUDA versions of images are checked against that driver instead of the one on each node.
    type: dict
  rules:
    description: A site's own rules, or the path of a file of them on the controller. See C(docs/cluster-audit.md).
    type: raw
  nodes:
    description:
      - What is known of the nodes, by node name.
      - Each may have C(selinux) (V(enforcing), V(permissive) or V(disabled)), C(driver) (a version) and C(gpus) (names
        or PCI device IDs).
    type: dict
  selinux_metrics:
    description:
      - Where to read the metrics of the SELinux warning controller, as further evidence.
      - Each is a saved file on the host that runs the task, or an https URL. A URL gets the kubeconfig's credentials,
        and its certificate must come from the kubeconfig's CA.
    type: list
    elements: str
  policy:
    description:
      - Whether to apply the generated admission policy to the cluster.
      - The policy lists one SELinux label for each shared PersistentVolumeClaim, called the claim's contract.
      - With V(warn), a pod that needs another label is admitted with a warning.
      - With V(enforce), that pod is refused. The policy is not applied while an existing workload needs another label.
    type: str
    choices: [none, warn, enforce]
    default: none
  matrix_overlay:
    description: A site's additions to the compatibility matrix.
    type: dict
  as_of:
    description: The date for end-of-life rules. By default today.
    type: raw
"""

EXAMPLES = r"""
- name: Find what Kubernetes 1.37 and Cilium 1.20 will break
  gpufleet.rollout.cluster_scan:
    kubernetes: "1.37"
    addons:
      cilium: "1.20"
  register: audit

- name: Check rendered manifests, with a rule of our own
  gpufleet.rollout.cluster_scan:
    manifests: rendered/
    kubernetes: "1.37"
    rules:
      - id: host-network
        resource: PodSpec
        expression: hostNetwork
        message: It uses the host's network.

- name: Warn about new pods that would conflict on a shared volume
  gpufleet.rollout.cluster_scan:
    policy: warn
"""

RETURN = r"""
findings:
  description: Worst first, each with C(id), C(severity), C(component), C(subject), C(message), C(fix) and C(source).
  returned: success
  type: list
  elements: dict
selinux:
  description:
    - C(verdict) is V(safe), V(conflict) or V(unknown).
    - C(reasons), C(assumptions), C(conflicts) and C(missing) explain it. See C(docs/cluster-audit.md) for the rest.
  returned: success
  type: dict
versions:
  description: The C(present) and C(target) versions, each by component name.
  returned: success
  type: dict
  sample: {"present": {"kubernetes": "1.34.3"}, "target": {"kubernetes": "1.37"}}
objects:
  description: How many objects were read.
  returned: success
  type: int
policy:
  description: The admission policy with its contracts and bindings, as YAML. Empty where no claim needs a contract.
  returned: success
  type: str
policy_changes:
  description: What applying the policy created, updated or deleted.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster.client import KUBE_ARGUMENTS, connect
from ..module_utils.cluster.scan.live import scan_cluster
from ..module_utils.runner import run_module


def main() -> None:
    # The action reads manifests itself, turns `rules` into what to look for, and makes the findings from the survey.
    module = AnsibleModule(
        argument_spec={
            **KUBE_ARGUMENTS,
            "manifests": {"type": "list", "elements": "path"},
            "manifests_exclude": {"type": "list", "elements": "str"},
            "kubernetes": {"type": "raw"},
            "addons": {"type": "dict"},
            "rules": {"type": "raw"},
            "nodes": {"type": "dict"},
            "selinux_metrics": {"type": "list", "elements": "str"},
            "policy": {"type": "str", "choices": ["none", "warn", "enforce"], "default": "none"},
            "matrix_overlay": {"type": "dict"},
            "as_of": {"type": "raw"},
        },
        supports_check_mode=True,
    )
    run_module(module, lambda: scan_cluster(connect(module.params), module.params, module.check_mode))


if __name__ == "__main__":
    main()
