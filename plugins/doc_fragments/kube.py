# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The options of every module that talks to the cluster."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description:
      - Path of the kubeconfig, on the host that runs the task.
      - By default the files in E(KUBECONFIG), then C(~/.kube/config), then the service account of the pod.
    type: path
  context:
    description: The kubeconfig's context to use, instead of its current one.
    type: str
requirements:
  - The Python library C(kubernetes), 29.0 or later, on the host that runs the task.
"""
