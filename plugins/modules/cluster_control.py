#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_control
short_description: Show, pause, resume or abort a cluster's rollout
version_added: 2.0.0
description:
  - Works through the Lease of M(gpufleet.rollout.cluster_lease) and the annotations on the Nodes, so it can run on any
    machine with cluster access, during a run and after a crash.
  - The playbooks C(status), C(pause), C(resume) and C(abort) use it.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.rollout.kube
attributes:
  check_mode:
    description: Can run in check mode.
    support: partial
    details: Only reads, as with O(state=read).
  diff_mode:
    description: Shows no diff.
    support: none
options:
  state:
    description: What to do.
    type: str
    choices:
      read: Change nothing.
      paused: Let no node start, in this run or a later one. Nodes in progress finish.
      resumed: End a pause.
      aborted: >-
        End a running rollout once its nodes in progress have finished, and uncordon every node that a rollout has
        cordoned but not changed. The module first finds out whether the run is still alive. That takes up to 15 s, or
        120 s if its controller has lost power.
    default: read
  holder:
    description: The name that other users see as the holder. By default the user, the controller and the process ID.
    type: str
  run_id:
    description: Identifies the run, as in M(gpufleet.rollout.cluster_lease). The default is this playbook run.
    type: str
"""

EXAMPLES = r"""
- name: Hold the rollout during an incident
  gpufleet.rollout.cluster_control:
    state: paused
    holder: Incident 4711
  delegate_to: localhost
  run_once: true
"""

RETURN = r"""
rollout:
  description:
    - C(holder) and C(since) name the live run. C(holder) is empty if there is none.
    - C(silent_seconds) is the age of the Lease's last renewal. It is present only after two missed renewals.
    - C(paused) and C(aborted) are null, or say who asked for that (C(by)) and when (C(since)).
  returned: success
  type: dict
progress:
  description: The progress of the running or last unfinished rollout, as JSON text. Its format may change.
  returned: success
  type: str
cordons:
  description: By Node name, the cordons that rollouts have set, as C(cordon) of M(gpufleet.rollout.cluster_info).
  returned: success
  type: dict
uncordoned:
  description: The Nodes that O(state=aborted) has uncordoned.
  returned: success
  type: list
  elements: str
errors:
  description: Why O(state=aborted) could not uncordon a node, with one message for each such node.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster.client import KUBE_ARGUMENTS
from ..module_utils.cluster.rollout_commands import run_rollout_command
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **KUBE_ARGUMENTS,
            "state": {"type": "str", "choices": ["read", "paused", "resumed", "aborted"], "default": "read"},
            "holder": {"type": "str"},
            "run_id": {"type": "str"},
        },
        supports_check_mode=True,
    )
    run_module(module, lambda: run_rollout_command(module.params, module.check_mode))


if __name__ == "__main__":
    main()
