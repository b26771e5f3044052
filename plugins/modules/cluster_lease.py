#!/usr/bin/python
# Copyright: gpufleet.rollout contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_lease
short_description: Let one rollout at a time work on a cluster
version_added: 1.0.0
description:
  - Holds the Lease C(kube-system/gpufleet-rollout) for this C(ansible-playbook) process.
  - The Lease lasts 120 seconds. A heartbeat on the controller renews it every 15 seconds, over the task's connection,
    so the
    task may be delegated to a bastion.
  - When C(ansible-playbook) ends, in whatever way, the heartbeat releases the Lease. If it cannot, as when the
    controller loses power, the next run waits for the Lease to expire and takes over.
  - A released Lease is deleted, unless it records a pause or the progress of an unfinished run.
  - The Lease is bookkeeping, so the module never reports a change.
author: gpufleet.rollout maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.rollout.kube
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Only reports who holds the Lease.
  diff_mode:
    description: Never reports a change, so there is no diff.
    support: N/A
options:
  state:
    description: What to do with the Lease.
    type: str
    choices:
      present: Take it and start the heartbeat. Fails, naming the holder, as soon as another run is seen to renew it.
      held: Tell whether this run still has it, and renew it if so. A lost Lease is not taken back.
      absent: Release it, if this run has it.
    default: present
  holder:
    description: The name that other users see as the holder. By default the user, the controller and the process ID.
    type: str
  run_id:
    description:
      - Tells runs with the same O(holder) apart. Leave it out to have one made for each C(ansible-playbook) process.
    type: str
"""

EXAMPLES = r"""
- name: Make sure that no other rollout is running
  gpufleet.rollout.cluster_lease:
    holder: Driver upgrade, change 4711
  delegate_to: localhost
  run_once: true

- name: Stop if the Lease was lost
  gpufleet.rollout.cluster_lease:
    state: held
  delegate_to: localhost
  run_once: true
  register: lease
  failed_when: not (lease.held | default(false))

- name: Release the Lease
  gpufleet.rollout.cluster_lease:
    state: absent
  delegate_to: localhost
  run_once: true
"""

RETURN = r"""
held:
  description: Whether this run holds the Lease.
  returned: success, or when another run holds it
  type: bool
holder:
  description: Who holds it; empty if nobody does.
  returned: success, or when another run holds it
  type: str
  sample: ops@controller (pid 4242)
wait_seconds:
  description: How long it waited for a dead holder's Lease to expire.
  returned: when O(state=present) succeeds, except in check mode
  type: float
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster.client import KUBE_ARGUMENTS
from ..module_utils.cluster.lease import manage_lease
from ..module_utils.runner import run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **KUBE_ARGUMENTS,
            "state": {"type": "str", "choices": ["present", "held", "absent"], "default": "present"},
            "holder": {"type": "str"},
            "run_id": {"type": "str"},
        },
        supports_check_mode=True,
    )
    run_module(module, lambda: manage_lease(module.params, module.check_mode))


if __name__ == "__main__":
    main()
