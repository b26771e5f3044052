"""Many outdated GPU nodes on a lab's real API server. The controller does all its work, and the nodes none of theirs.

A node's upgrade takes as long as its reboot is told to. It has no kubelet, so its Node keeps its boot ID.
"""

import json
import sys
from pathlib import Path

from tests import fleets

LABELS = {"nvidia.com/gpu.present": "true"}


def create(lab, reboot_seconds, groups=None, **variables):
    """Writes the lab's inventory. `reboot_seconds` is by host, and `groups` gives (hosts, variables) by name."""
    directory = lab.directory / "fake-nodes"
    directory.mkdir(exist_ok=True)
    nodes = []
    for host, seconds in reboot_seconds.items():
        facts = fleets.node_facts(host)
        (directory / f"{host}.json").write_text(json.dumps(_answers(host, facts) | {"reboot_seconds": seconds}))
        nodes.append(_node(host, facts))
    (directory / "nodes").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes}))
    lab.kubectl("create", "--validate=false", "--filename", directory / "nodes")
    shared = {
        "ansible_connection": "fake_node",
        "ansible_become": False,
        "ansible_python_interpreter": sys.executable,
        "fake_node_file": f"{directory}/{{{{ inventory_hostname }}}}.json",
    }
    waivers = [{"id": "kubernetes-end-of-life", "reason": "The lab's Kubernetes is the one that conda-forge packages."}]
    shared |= {"rollout_as_of": str(fleets.AS_OF), "rollout_waivers": waivers, **variables}
    inventory = {
        name: {"hosts": dict.fromkeys(hosts), "vars": given} for name, (hosts, given) in (groups or {}).items()
    }
    inventory["gpu_nodes"] = {"hosts": dict.fromkeys(reboot_seconds), "vars": shared}
    lab.inventory.write_text(json.dumps(inventory))
    (lab.directory / "ansible.cfg").write_text(
        f"[defaults]\nconnection_plugins = {Path(__file__).parent / 'connection'}\n"
    )


def _answers(host, facts):
    changed = {"changed": True}
    answers = {
        "node_info": {"node": facts},
        "package_info": {"offers": fleets.offers()},
        "node_precheck": {"checks": []},
        "node_journal": {**changed, "journal": fleets.journal("staged")},
        **dict.fromkeys(("containerd", "driver", "container_toolkit"), changed | {"package_seconds": 0}),
        "boot_check": {"reboot_required": True},
        "setup": {
            "ansible_facts": {
                f"ansible_{key}": "Ubuntu" for key in ("distribution", "distribution_version", "os_family")
            }
        },
        "find": {"files": [{"path": "/bin/systemctl"}]},
        "cdi": changed,
        "node_verify": {"boot_id": facts["boot_id"]},
    }
    return {"answers": answers, "after_reboot": {"node_info": {"node": fleets.current_facts(host)}}}


def _node(host, facts):
    resources = {"cpu": "8", "memory": "8Gi", "pods": "100", "nvidia.com/gpu": str(len(facts["gpus"]))}
    status = {
        "conditions": [{"type": "Ready", "status": "True"}],
        "capacity": resources,
        "allocatable": resources,
        "nodeInfo": {
            "bootID": facts["boot_id"],
            "kubeletVersion": "v1.34.3",
            "containerRuntimeVersion": "containerd://1.7",
        },
    }
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": host, "labels": LABELS}, "status": status}
