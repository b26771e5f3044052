#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_operator
short_description: Install or upgrade NVIDIA's GPU Operator, one supported step at a time
version_added: 1.0.0
description:
  - Drives the Operator's Helm chart with Helm 3 or 4. It applies the chart's CRDs first, keeps the release's values,
    and succeeds only when the operands have rolled out and a pod has used a GPU. A failed step is rolled back.
  - Before any chart is fetched, every GPU node of the cluster is checked against the version. A node whose containerd
    is too old gives an error finding, and nothing is changed.
  - The driver version is pinned, so that a new chart does not change it. The toolkit version follows the chart.
  - It does not drain nodes, and keeps the Operator from draining them. If the Operator runs the driver, the nodes keep
    their old driver pods until the playbook C(gpufleet.rollout.upgrade) or C(gpufleet.rollout.stack) replaces them.
  - On Deckhouse it installs nothing, and writes O(mode) and O(node_groups) to the platform's objects.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.rollout.kube
requirements:
  - The C(helm) binary on the host that runs the task, except in check mode and on Deckhouse.
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Checks and lists the upgrade steps. No chart is fetched.
  diff_mode:
    description: Shows the values that the module sets, and never those in O(values).
    support: full
options:
  version:
    description:
      - The Operator's version, such as V(26.7.0). A minor version, such as V(26.7), keeps an installed 26.7 release,
        and otherwise means the newest 26.7 release in the compatibility matrix.
      - By default the version stays as it is.
    type: raw
  mode:
    description:
      - How GPUs are offered. By default the mode stays as it is, and a first install uses the device plugin.
      - A change evicts all GPU pods, removes the Operator and installs it again. If that is interrupted, run again.
    type: str
    choices: [device_plugin, dra]
  chart:
    description:
      - A chart's name in O(repository), C(REPO/NAME) of a repository that Helm knows, an C(oci://) reference, a chart's
        directory or archive, or a directory of archives named like C(gpu-operator-v26.7.0.tgz).
      - C({version}) in it stands for each upgrade step's version. The default is C(gpu-operator).
    type: str
  repository:
    description: The URL of a chart repository or an OCI registry. The default is NVIDIA's repository.
    type: str
  namespace:
    description: Where to install. The default is C(gpu-operator), or where the Operator is.
    type: str
  release:
    description: The Helm release. The default is C(gpu-operator), or the one that is installed.
    type: str
  values:
    description:
      - A dictionary of Helm values to merge over those that the release has. They win over the module's own.
      - They are never shown.
    type: raw
  driver:
    description:
      - Whether the driver is installed on the hosts or run by the Operator's chart.
      - V(host) is refused while any GPU node may depend on the chart's driver.
      - V(auto) turns the chart's driver off once O(host_managed) lists every such node.
    type: str
    choices: [auto, host, chart]
    default: auto
  toolkit:
    description: Like O(driver), for the container toolkit.
    type: str
    choices: [auto, host, chart]
    default: auto
  driver_version:
    description:
      - The branch or full version of the chart's driver.
      - By default the running one is pinned. A first install takes the lowest accepted version of the oldest
        supported LTS branch.
    type: raw
  toolkit_version:
    description: The version of the chart's toolkit. By default it follows the chart, unless the release pins it.
    type: raw
  host_managed:
    description: The names of the nodes that have the driver or toolkit on the host, under C(driver) and C(toolkit).
    type: dict
  monitoring:
    description:
      - V(true) switches the DCGM exporter on and installs dashboards and alert rules. V(false) removes the dashboards
        and rules.
      - By default they are installed where O(version) is given, and an exporter that the site switched off stays off.
    type: bool
  monitoring_namespace:
    description: Where dashboards and alert rules go. The default is the Operator's namespace.
    type: str
  monitoring_labels:
    description: More labels for dashboards and alert rules, where Grafana or Prometheus selects by label.
    type: dict
  experimental_dra:
    description: Consent to DRA mode, which is experimental.
    type: bool
    default: false
  evict_jobs:
    description: Consent for a change of O(mode) to evict jobs, as C(rollout_evict_jobs) is for a drain.
    type: bool
    default: false
  evict_bare_pods:
    description: Consent for a change of O(mode) to evict GPU pods that no controller will replace.
    type: bool
    default: false
  delete_emptydir_data:
    description: Consent for a change of O(mode) to evict GPU pods with an C(emptyDir) on disk.
    type: bool
    default: false
  accept_unserved_workloads:
    description: Consent to a change of O(mode) although workloads ask for GPUs in a way that the new mode cannot serve.
    type: bool
    default: false
  mig_strategy:
    description: The cluster's MIG strategy. By default it stays as it is.
    type: str
    choices: [none, single, mixed]
  plugin_configs:
    description: Device plugin configs to add, as text by name. A name must start with C(gpufleet-), and its text never
      changes.
    type: dict
  mig_configs:
    description: MIG layouts to add, by name, each in the format of an entry of the MIG manager's C(mig-configs).
    type: dict
  mig_gpus:
    description: More GPU models by name, each with C(device_ids) and its C(profiles) and their counts.
    type: dict
  node_groups:
    description: On Deckhouse, C(spec.gpu) by the name of the NodeGroup.
    type: dict
  wait:
    description: Whether to wait for the operands and the GPUs. Switch it off only for a cluster with no GPU node yet.
    type: bool
    default: true
  timeout:
    description: How many seconds a wait may go without progress.
    type: int
    default: 900
  helm:
    description: The helm binary.
    type: str
    default: helm
  waivers:
    description: Findings to accept, each with C(id), C(reason) and optionally C(until).
    type: list
    elements: dict
  as_of:
    description: The day for waivers and end-of-life rules. The default is today.
    type: str
  matrix_overlay:
    description: A site's additions to the compatibility matrix.
    type: dict
  options:
    description:
      - Several of these options as one dictionary, in the form of C(rollout_operator_options).
      - An option that is also given directly overrides its value here.
    type: dict
  private:
    description: Internal. The controller passes O(chart), O(repository) and O(values) in it, to keep them out of logs.
    type: str
  under_lease:
    description: Make no more changes, not even a rollback, once this run has lost the Lease of
      M(gpufleet.rollout.cluster_lease).
    type: bool
    default: false
  run_id:
    description: Identifies the run, as in M(gpufleet.rollout.cluster_lease). The default is this playbook run.
    type: str
  pins:
    description: Internal. The versions that a plan has chosen for the chart's driver and toolkit.
    type: dict
  hold:
    description: Internal. Whether a plan's step starts, keeps or ends the hold on the Operator's own node upgrades.
    type: str
    choices: [driver, operands, change, end, undo]
  change:
    description: Internal. The controller sets it to the step that it has planned.
    type: dict
"""

EXAMPLES = r"""
- name: Upgrade the Operator, through 26.3 if need be
  gpufleet.rollout.gpu_operator:
    version: "26.7"
  delegate_to: localhost

- name: Install from a mirror, on nodes that have their own driver and toolkit
  gpufleet.rollout.gpu_operator:
    version: 26.7.0
    repository: oci://registry.example.com/charts
    driver: host
    toolkit: host
    values: "{{ lookup('ansible.builtin.file', 'gpu-operator.yml') | from_yaml }}"
  delegate_to: localhost
"""

RETURN = r"""
version:
  description: The Operator's version afterwards. Null on Deckhouse.
  returned: success
  type: str
  sample: 26.7.0
steps:
  description: The planned steps, each with C(component), C(from), C(to), C(reason) and C(diff).
  returned: once the cluster has been read
  type: list
  elements: dict
findings:
  description: The findings, worst first. An error stops the task before it changes anything.
  returned: once the cluster has been read
  type: list
  elements: dict
rolled_back:
  description: Whether the release was rolled back, and then passed verification.
  returned: when a step failed after it changed the release
  type: bool
"""

import json
from collections.abc import Sequence
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster.leased import LeasedKube
from ..module_utils.cluster.operator.apply import apply_change
from ..module_utils.cluster.operator.arguments import ARGUMENTS
from ..module_utils.cluster.operator.change import Change
from ..module_utils.cluster.operator.helm import Helm
from ..module_utils.cluster.operator.release import ManagedRelease
from ..module_utils.errors import RolloutError
from ..module_utils.runner import run_module


def _apply(module: AnsibleModule) -> dict[str, Any]:
    params = module.params
    change, kube = Change(**params["change"]), LeasedKube(params, module.check_mode)

    def run(argv: Sequence[str], text: str | None) -> tuple[int, str, str]:
        binary = module.get_bin_path(argv[0])
        if binary is None:
            fix = "Install Helm 3 or 4, or set helm in rollout_operator_options."
            raise RolloutError(f"{argv[0]} is not on this host's PATH.", fix)
        kube.require_lease()
        result: tuple[int, str, str] = module.run_command([binary, *argv[1:]], data=text, expand_user_and_vars=False)
        return result

    flags = {"--kubeconfig": params["kubeconfig"], "--kube-context": params["context"]}
    access = [f"{flag}={value}" for flag, value in flags.items() if value]
    helm = Helm(run, params["helm"], access, change.namespace, change.release, params["timeout"])
    chart, repository, values = json.loads(params["private"])
    release = ManagedRelease(kube, helm, change, values, params["wait"])
    return {"changed": apply_change(release, chart, repository)}


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True)
    # In check mode the controller reports its plan, and does not call this half.
    run_module(module, lambda: {} if module.check_mode else _apply(module))


if __name__ == "__main__":
    main()
